"""Names of Windows' RPC interfaces and operations, from Microsoft's open specifications.

Interfaces are spelt as Zeek spells them. What is not listed goes by its UUID or number.
"""

_COM = "-0000-0000-c000-000000000046"
_INTERFACES = {
    "1ff70682-0a51-30e8-076d-740be8cee98b": ("atsvc", "0 NetrJobAdd NetrJobDel NetrJobEnum"),
    "3dde7c30-165d-11d1-ab8f-00805f14db40": ("BackupKey", "0 BackuprKey"),
    "e3514235-4b06-11d1-ab04-00c04fc2dcd2": (
        "drsuapi",
        "0 DRSBind DRSUnbind DRSReplicaSync DRSGetNCChanges DRSUpdateRefs DRSReplicaAdd "
        "DRSReplicaDel 12 DRSCrackNames DRSWriteSPN 16 DRSDomainControllerInfo DRSAddEntry",
    ),
    "3919286a-b10c-11d0-9ba8-00c04fd92ef5": (
        "dssetup",
        "0 DsRolerGetPrimaryDomainInformation 9 DsRolerUpgradeDownlevelServer",
    ),
    "c681d488-d850-11d0-8c52-00c04fd90f7e": ("efsrpc", "0 EfsRpcOpenFileRaw"),
    "e1af8308-5d1f-11c9-91a4-08002b14a0fa": ("epmapper", "2 ept_lookup ept_map"),
    "4d9f4ab8-7d1c-11cf-861e-0020af6e7c57": ("IActivation", "0 RemoteActivation"),
    "00020400" + _COM: ("IDispatch", "3 GetTypeInfoCount GetTypeInfo GetIDsOfNames Invoke"),
    "99fcfec4-5260-101b-bbcb-00aa0021347a": (
        "IObjectExporter",
        "0 ResolveOxid SimplePing ComplexPing ServerAlive ResolveOxid2 ServerAlive2",
    ),
    "000001a0" + _COM: ("IRemoteSCMActivator", "3 RemoteGetClassObject RemoteCreateInstance"),
    "00000131" + _COM: ("IRemUnknown", "3 RemQueryInterface RemAddRef RemRelease"),
    "00000143" + _COM: ("IRemUnknown2", "3 RemQueryInterface RemAddRef RemRelease"),
    "86d35949-83c9-4044-b424-db363231fd0c": (
        "ITaskSchedulerService",
        "0 SchRpcHighestVersion SchRpcRegisterTask SchRpcRetrieveTask 7 SchRpcEnumTasks "
        "12 SchRpcRun SchRpcDelete",
    ),
    "f309ad18-d86a-11d0-a075-00c04fb68820": (
        "IWbemLevel1Login",
        "3 EstablishPosition RequestChallenge WBEMLogin NTLMLogin",
    ),
    "9556dc99-828c-11cf-a37e-00aa003240c7": (
        "IWbemServices",
        "3 OpenNamespace 6 GetObject GetObjectAsync PutClass PutClassAsync 14 PutInstance "
        "PutInstanceAsync 18 CreateInstanceEnum CreateInstanceEnumAsync ExecQuery ExecQueryAsync "
        "ExecNotificationQuery ExecNotificationQueryAsync ExecMethod ExecMethodAsync",
    ),
    "12345778-1234-abcd-ef00-0123456789ab": (
        "lsarpc",
        "0 LsarClose 6 LsarOpenPolicy LsarQueryInformationPolicy 11 LsarEnumerateAccounts "
        "13 LsarEnumerateTrustedDomains LsarLookupNames LsarLookupSids 28 LsarOpenSecret "
        "30 LsarQuerySecret 43 LsarRetrievePrivateData LsarOpenPolicy2 LsarGetUserName "
        "LsarQueryInformationPolicy2 57 LsarLookupSids2 LsarLookupNames2 68 LsarLookupNames3 "
        "76 LsarLookupSids3 LsarLookupNames4",
    ),
    "12345678-1234-abcd-ef00-01234567cffb": (
        "netlogon",
        "2 NetrLogonSamLogon 4 NetrServerReqChallenge NetrServerAuthenticate "
        "NetrServerPasswordSet 15 NetrServerAuthenticate2 21 NetrLogonGetCapabilities "
        "26 NetrServerAuthenticate3 29 NetrLogonGetDomainInfo NetrServerPasswordSet2 "
        "34 DsrGetDcNameEx2 39 NetrLogonSamLogonEx DsrEnumerateDomainTrusts "
        "45 NetrLogonSamLogonWithFlags",
    ),
    "12345778-1234-abcd-ef00-0123456789ac": (
        "samr",
        "0 SamrConnect SamrCloseHandle 3 SamrQuerySecurityObject 5 SamrLookupDomainInSamServer "
        "SamrEnumerateDomainsInSamServer SamrOpenDomain SamrQueryInformationDomain "
        "11 SamrEnumerateGroupsInDomain SamrCreateUserInDomain SamrEnumerateUsersInDomain "
        "15 SamrEnumerateAliasesInDomain SamrGetAliasMembership SamrLookupNamesInDomain "
        "SamrLookupIdsInDomain SamrOpenGroup SamrQueryInformationGroup 25 SamrGetMembersInGroup "
        "27 SamrOpenAlias 33 SamrGetMembersInAlias SamrOpenUser 36 SamrQueryInformationUser "
        "39 SamrGetGroupsForUser SamrQueryDisplayInformation 48 SamrQueryDisplayInformation2 "
        "51 SamrQueryDisplayInformation3 57 SamrConnect2 62 SamrConnect4 64 SamrConnect5",
    ),
    "12345678-1234-abcd-ef00-0123456789ab": (
        "spoolss",
        "0 RpcEnumPrinters RpcOpenPrinter 29 RpcClosePrinter "
        "65 RpcRemoteFindFirstPrinterChangeNotificationEx 69 RpcOpenPrinterEx "
        "89 RpcAddPrinterDriverEx",
    ),
    "4b324fc8-1670-01d3-1278-5a47bf6ee188": (
        "srvsvc",
        "12 NetrSessionEnum 14 NetrShareAdd NetrShareEnum NetrShareGetInfo 21 NetrServerGetInfo "
        "28 NetrRemoteTOD 31 NetprPathCanonicalize",
    ),
    "367abb81-9844-35f1-ad32-98f038001003": (
        "svcctl",
        "0 CloseServiceHandle ControlService DeleteService 6 QueryServiceStatus "
        "11 ChangeServiceConfigW CreateServiceW 14 EnumServicesStatusW OpenSCManagerW OpenServiceW "
        "QueryServiceConfigW 19 StartServiceW 23 ChangeServiceConfigA CreateServiceA "
        "27 OpenSCManagerA OpenServiceA 31 StartServiceA 40 QueryServiceStatusEx "
        "44 CreateServiceWOW64A CreateServiceWOW64W 60 CreateWowService 64 OpenSCManager2",
    ),
    "338cd001-2244-31f1-aaaa-900038001003": (
        "winreg",
        "2 OpenLocalMachine 4 OpenUsers BaseRegCloseKey BaseRegCreateKey 9 BaseRegEnumKey "
        "15 BaseRegOpenKey BaseRegQueryInfoKey BaseRegQueryValue 20 BaseRegSaveKey "
        "22 BaseRegSetValue",
    ),
    "6bffd098-a112-3610-9833-46c3f87e345a": ("wkssvc", "0 NetrWkstaGetInfo 2 NetrWkstaUserEnum"),
}


def _numbered(listing: str) -> dict[int, str]:
    """A number in a listing is that of the next name, and later ones count on from it."""
    operations, number = {}, 0
    for word in listing.split():
        if word.isdigit():
            number = int(word)
        else:
            operations[number], number = word, number + 1
    return operations


OPERATIONS = {name: _numbered(listing) for name, listing in _INTERFACES.values()}


def interface_name(uuid: str) -> str:
    return _INTERFACES[uuid][0] if uuid in _INTERFACES else uuid


def operation_name(interface: str | None, number: int) -> str:
    return OPERATIONS.get(interface or "", {}).get(number, str(number))
