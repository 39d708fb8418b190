"""The results of logins to FTP, SMTP, POP3 and IMAP. Only the account is read, no secret."""

import re
from base64 import b64decode

from tocsin.flows.capture.protocols.conversation import Conversation, Emit, Message, text

_COMMAND = re.compile(
    rb"(?:(USER|PASS|APOP|AUTH)|(\S+) (LOGIN|AUTHENTICATE))(?: +(\"[^\"]*\"|\S+))?(?: +(\S+))?",
    re.I,
)
_RESULT = re.compile(rb"([2-5])\d\d(?: |\r|$)|(\+OK|-ERR)")


class Logins(Conversation):
    def __init__(self, emit: Emit) -> None:
        super().__init__(emit)
        self._account: str | None = None
        self._attempt: Message | None = None
        self._command = self._tag = b""
        self._mechanism = b""  # of SASL, while the line that holds the account is yet to come

    def feed(self, message: Message) -> None:
        line = message.data
        if message.from_server:
            self._answered(line)
        elif self._mechanism and self._attempt:
            self._read_account(line.strip())
        elif found := _COMMAND.match(line):
            self._command, self._tag = (found[1] or found[3]).upper(), found[2] or b""
            argument = (found[4] or b"").strip(b'"')
            self._attempt = message._replace(data=b"")
            if self._command.startswith(b"AUTH"):
                self._account, self._mechanism = None, argument.upper()
                if self._mechanism in (b"", b"TLS", b"SSL"):  # no login, but a question or STARTTLS
                    self._attempt, self._mechanism = None, b""
                elif found[5]:
                    self._read_account(found[5])
            elif self._command != b"PASS":
                self._account = text(argument)

    def _read_account(self, encoded: bytes) -> None:
        mechanism, self._mechanism = self._mechanism, b""
        if mechanism == b"LOGIN":
            self._account = text(b64decode(encoded))
        elif mechanism == b"PLAIN":
            _, account, _ = b64decode(encoded).split(b"\0")
            self._account = text(account)

    def _answered(self, line: bytes) -> None:
        if not self._attempt:
            return
        if self._tag:
            if not line.startswith(self._tag + b" "):
                return
            method, success = "imap", line[len(self._tag) :].upper().startswith(b" OK")
        elif not (found := _RESULT.match(line)) or found[1] == b"3":  # it asks for more
            return
        elif found[2]:
            method, success = "pop3", found[2] == b"+OK"
            if success and self._command == b"USER":
                return
        else:
            method, success = "smtp" if self._command == b"AUTH" else "ftp", found[1] == b"2"
        record = {"method": method, "account": self._account, "success": success}
        self.emit("auth", self._attempt, record)
        self._attempt, self._mechanism = None, b""
