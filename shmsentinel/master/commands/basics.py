"""Commands about the command center itself, and the switch."""

import logging
import socket
from importlib.metadata import version as installed

from shmsentinel.master.commands.registry import COMMANDS, Refusal, Request, command

log = logging.getLogger("shmsentinel")

# The dashboard chooses its pages and its HTTP methods by what comes before the dash.
VERSION = f"1.8.9-shmsentinel-{installed('shmsentinel')}"


@command("api", "list the commands")
def api(request: Request) -> object:
    return [{"url": f"/{name}", "desc": COMMANDS[name].description} for name in sorted(COMMANDS)]


@command("version", "the Sentinel release that is spoken here, then shmsentinel's own")
def version(request: Request) -> str:
    return VERSION


@command("basicInfo", "this host's name and address")
def basic_info(request: Request) -> object:
    return {"machine": socket.gethostname(), "ip": request.local_ip}


@command("getSwitch", "whether rules are applied")
def get_switch(request: Request) -> str:
    return f"Sentinel switch value: {str(not request.master.book.switched_off).lower()}"


@command("setSwitch", "stop or resume applying every rule: value=false or true", writes=True)
def set_switch(request: Request) -> str:
    center = request.master.book.settings.command_center
    if not (center and center.switch):
        raise Refusal("setSwitch needs `switch = true` under [command_center]", 403)
    if (value := request.required("value").lower()) not in ("true", "false"):
        raise Refusal("`value` is true or false")
    request.master.publish(lambda draft: draft.set(switched_off=value == "false"))
    log.warning("%s switched all rules %s", request.peer, "on" if value == "true" else "off")
    return f"Sentinel set switch value: {value}"
