"""Building the scenario that CybORG takes from our table, since its package ships none.

It holds only what can change a step. Idle processes, unused accounts and the green agent, which
sleeps, are left out. `benchmarks/cage2.py` shows that it plays as the original does.
"""

from __future__ import annotations

from typing import Any

from rlyard.tasks.cage2.scenario import (
    BLUE_MOVES,
    FOOTHOLD,
    GUARDED_SUBNET,
    HOSTS,
    NAMES,
    NOTHING,
    ROOT,
    SSH_PORT,
    STOPPED_COST,
    SUBNETS,
    TARGET,
    Host,
)

Block = dict[str, Any]
# CybORG's names for costs, and for the software that red's attack on each port needs.
_VALUES = {0.0: "None", 0.1: "Low", 1.0: "Medium", 10.0: "High"}
_SOFTWARE = {21: "femitter", 22: "ssh", 25: "smtp", 139: "smb", 3389: "rdp", 3390: "mysql"}
_SOFTWARE |= {80: "webserver", 443: "webserver"}
_SERVICE, _SERVICE_ID = "OTService", 1
_RED_ACTIONS = (
    *("Sleep", "DiscoverRemoteSystems", "DiscoverNetworkServices", "ExploitRemoteService"),
    *("PrivilegeEscalate", "Impact"),
)


def scenario_input() -> Block:
    return {
        "Agents": {"Blue": _blue(), "Red": _red()},
        "Hosts": {name: _host(name, host) for name, host in HOSTS.items()},
        "Subnets": {subnet: _subnet(subnet) for subnet in SUBNETS},
    }


def _administrator(host: Host) -> str:
    return "SYSTEM" if host.is_windows else "root"


def _process(host: Host, port: int, prize: str) -> Block:
    is_attackable = prize != NOTHING or port == SSH_PORT
    return {
        "PID": port,
        "Process Name": _SOFTWARE[port] if is_attackable else "other",
        "Username": _administrator(host) if prize == ROOT else "service",
        "Connections": [{"local_address": "0.0.0.0", "local_port": port}],
        "Properties": ["rfi"],  # The weakness of a web server. No other software is asked for it.
        "Process Version": "haraka 2.7.0" if port == 25 else None,
    }


def _host(name: str, host: Host) -> Block:
    system = {"OSType": "LINUX", "OSDistribution": "UBUNTU", "OSVersion": "U18_04_3"}
    if host.is_windows:
        system = {
            "OSType": "WINDOWS",
            "OSDistribution": "WINDOWS_SVR_2008",
            "OSVersion": "W6_1_7601",
        }
    has_weak_password = host.ports.get(SSH_PORT, NOTHING) != NOTHING
    block: Block = {
        "System info": system | {"Architecture": "x64"},
        "User Info": [{"Username": "user", "Bruteforceable": has_weak_password}],
        "Processes": [_process(host, port, prize) for port, prize in host.ports.items()],
        "ConfidentialityValue": _VALUES[host.value],
        "info": {name: {"Interfaces": "All"}},
    }
    if host.reveals:
        block["info"][host.reveals] = {"Interfaces": "IP Address"}
    if name == TARGET:
        block["Processes"].append(
            {"PID": _SERVICE_ID, "Process Name": _SERVICE, "Username": "root"}
        )
        block["Services"] = {_SERVICE: {"active": True, "PID": _SERVICE_ID}}
        block["info"][name]["Services"] = [_SERVICE]
        block["AvailabilityValue"] = _VALUES[STOPPED_COST]
    return block


def _subnet(subnet: str) -> Block:
    # B_line takes the third host of a sweep, so the defender's own host must come last.
    hosts = sorted((name for name in NAMES if HOSTS[name].subnet == subnet), key="Defender".__eq__)
    rules = {"all": {"in": "all", "out": "all"}}
    if subnet == GUARDED_SUBNET:
        rules[HOSTS[FOOTHOLD].subnet] = {"in": "None", "out": "all"}
    return {"Hosts": hosts, "Size": len(hosts), "NACLs": rules}


def _agent(known_hosts: tuple[str, ...], **more: Any) -> Block:
    known = {name: {"Interfaces": "All", "System info": "All"} for name in known_hosts}
    return {"AllowedSubnets": SUBNETS, "INT": {"Hosts": known}, "agent_type": "SleepAgent"} | more


def _blue() -> Block:
    server = {"hostname": "Defender", "name": "server", "type": "VelociraptorServer"}
    server_duties = {"username": "blue", "artifacts": ["NetworkConnections", "ProcessCreation"]}
    client = {"parent": "server", "type": "VelociraptorClient", "username": "blue"}
    return _agent(
        NAMES,
        adversary="Red",
        actions=list(dict.fromkeys(kind for kind, _ in BLUE_MOVES)),
        reward_calculator_type="HybridAvailabilityConfidentiality",
        starting_sessions=[
            server | server_duties,
            *(client | {"hostname": name, "name": name} for name in NAMES),
        ],
    )


def _red() -> Block:
    foothold = {"hostname": FOOTHOLD, "name": "foothold", "type": "RedAbstractSession"}
    return _agent(
        (FOOTHOLD,),
        actions=_RED_ACTIONS,
        reward_calculator_type="None",  # Nothing reads red's reward.
        starting_sessions=[foothold | {"username": _administrator(HOSTS[FOOTHOLD])}],
    )
