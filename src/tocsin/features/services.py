"""What ports are conventionally used for."""

WEB = (80, 443, 8080, 8443)
MAIL = (25, 110, 143, 465, 587, 993, 995)
MAILBOXES = (110, 143, 587, 993, 995)  # those of them that ask for a password
SQL = (1433, 1521, 3306, 5432)
DATABASES = (*SQL, 6379, 9200, 11211, 27017)

# Name, time and address services, and discovery. They tick all day on every network.
HOUSEKEEPING = (53, 67, 68, 123, 137, 138, 546, 547, 853, 1900, 3702, 5351, 5353, 5355)
HOUSEKEEPING_NAMES = ("dns", "ntp", "dhcp")

# Push, chat, conferencing and VPN services, whose clients check in by design.
MESSAGING = (500, 1194, 1883, 3478, 4500, 5060, 5061, 5222, 5223, 5228, 8883, 19302, 51820)

LOGINS = {21: "FTP", 22: "SSH", 23: "Telnet", 2222: "SSH", 2323: "Telnet", 3389: "RDP", 5900: "VNC"}
LOGIN_NAMES = ("ssh", "ftp", "telnet", "rdp", "rfb")
REMOTE_ADMINISTRATION = (22, 135, 139, 445, 3389, 5985, 5986)
WINDOWS = (88, 135, 139, 389, 445, 636, 3268)
OFFICE_DEVICES = (161, 515, 631, 9100)  # SNMP and printing
# Common enough across the border: WHOIS, streams, calls, remote support and Git.
OTHERS = (43, 554, 1935, 3479, 3480, 3481, 5938, 6568, 8801, 9418)
TRACEROUTE = range(33434, 33535)

# Above the well-known range, yet swept by worms and scanners rather than used by peer-to-peer.
OFTEN_ATTACKED = (
    *DATABASES, *LOGINS, *REMOTE_ADMINISTRATION,
    1080, 1723, 2375, 3128, 5060, 5555, 5901, 7001, 7547, 8000, 8081, 8088, 8291, 8888, 9000,
    37215, 52869,
)  # fmt: skip

# Desktops look for peers on their own network: Windows' updates, Dropbox and Spotify.
LOCAL_PEERS = (7680, 17500, 57621)

# UDP services whose replies are much larger than the requests for them.
AMPLIFIERS = (
    17, 19, 53, 69, 111, 123, 137, 161, 389, 500, 520, 623, 1434, 1900, 3283, 3702, 5353, 5683,
    11211, 27015, 37810, 47808,
)  # fmt: skip

FIRST_UNPRIVILEGED = 1024
FIRST_EPHEMERAL = 32768
