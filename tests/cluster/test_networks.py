"""Who can reach a cluster, and what happens when the network fails."""

import re
import stat
import sys
from pathlib import Path

import pytest
from cluster.commands import Command, bits, training
from cluster.machines import until, wired
from cluster.trap import trap_at
from distributed import Security

# Dask's own settings, so that a dead connection is noticed in seconds.
IMPATIENT = {
    "DASK_DISTRIBUTED__COMM__TIMEOUTS__TCP": "11s",  # the least that it accepts
    "DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT": "5s",
}

# Prints what a visitor gets from each port: by HTTP, plain Dask, TLS with no key or another key,
# and TLS with the key in the folder given.
VISITOR = """
import asyncio, ssl, sys, urllib.request
from distributed import Security
from distributed.core import rpc

async def greets(address, **options):
    try:
        async with asyncio.timeout(8), rpc(address, connection_args=options) as server:
            return "type" in await server.identity()
    except OSError:
        return False

def serves(place, page):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        return direct.open(f"http://{place}/{page}", timeout=3).status == 200
    except Exception:
        return False

def tls(key=None):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    if key:
        context.load_cert_chain(f"{key}/certificate.pem", f"{key}/key.pem")
    return context

async def visit(place):
    contexts = {"keyless": tls(), "stranger": tls("other"), "owner": tls(sys.argv[1])}
    tries = {name: greets(f"tls://{place}", ssl_context=c) for name, c in contexts.items()}
    tries["plain"] = greets(f"tcp://{place}")
    answers = zip(tries, await asyncio.gather(*tries.values()))
    pages = [page for page in ("health", "json/identity.json", "metrics") if serves(place, page)]
    print(place, *pages, *(name for name, is_in in answers if is_in))

async def visit_all():
    await asyncio.gather(*map(visit, sys.argv[2:]))

asyncio.run(visit_all())
"""

HOLDING = """
import sys, time, distml
with distml.open_cluster(**eval(sys.argv[1])) as client:
    client.wait_for_workers(1)
    print("ready", flush=True)
    time.sleep(600)
"""


def write_keys(folder):
    security = Security.temporary()
    Path(folder).mkdir()
    Path(folder, "certificate.pem").write_text(security.tls_worker_cert)
    Path(folder, "key.pem").write_text(security.tls_worker_key)


def visit(machine, keys):
    """Return what each port of the machine's Python processes lets in."""
    write_keys("other")
    sockets = machine.run("ss", "--listening", "--tcp", "--numeric", "--processes").splitlines()
    places = [line.split()[3] for line in sockets if re.search('"(python|distml|dask)', line)]
    lines = machine.run(sys.executable, "-c", VISITOR, keys, *places).splitlines()
    return {place: admitted for place, *admitted in map(str.split, lines)}


@pytest.mark.parametrize("way", ["jobs", "allocation"])
def test_only_the_holder_of_the_keys_gets_into_a_batch_cluster(slurm, way):
    Path("hold.py").write_text(HOLDING)
    slurm.run("ip", "link", "add", "fast0", "type", "bridge")
    try:
        slurm.run("ip", "addr", "add", "10.9.1.1/24", "dev", "fast0")
        slurm.run("ip", "link", "set", "fast0", "up")
        options = {"interface": "fast0", way: way == "allocation" or {"memory": "1GB"}}
        launcher = ["salloc", "--ntasks=2"] if way == "allocation" else []
        command = Command(slurm, "hold.py", repr(options), program=[*launcher, sys.executable])
        command.wait_for("ready")
        (keys,) = Path().glob("distml-*")
        assert stat.S_IMODE(keys.stat().st_mode) == 0o700
        assert stat.S_IMODE((keys / "key.pem").stat().st_mode) == 0o600
        ports = visit(slurm, keys)
    finally:
        for process in slurm.processes("hold.py"):
            process.kill()
        slurm.run("ip", "link", "delete", "fast0")
    outside = [admitted for place, admitted in ports.items() if not place.startswith("127.")]
    assert outside == [["owner"]] * 3  # the scheduler, a worker and the process that restarts it
    assert sum(map(len, ports.values())) == 3


def test_local_workers_listen_on_loopback_and_let_nobody_in(machine):
    Command(machine, "-c", HOLDING, "{'workers': 1}", program=[sys.executable]).wait_for("ready")
    ports = visit(machine, "other")
    assert len(ports) >= 3
    assert all(place.startswith("127.0.0.1:") for place in ports), ports
    assert not any(ports.values()), ports


def start_dask(machine, *arguments, env):
    flags = ["--scheduler-file", "scheduler.json", "--dashboard-address", "127.0.0.1:0"]
    return Command(machine, *arguments, *flags, "--no-dashboard", program=["dask"], env=env)


def tls_settings():
    """Dask's usual settings, for a cluster that the user starts."""
    write_keys("keys")
    prefix, settings = "DASK_DISTRIBUTED__COMM__", {"REQUIRE_ENCRYPTION": "True"}
    settings["TLS__CA_FILE"] = "keys/certificate.pem"
    for role in ("SCHEDULER", "WORKER", "CLIENT"):
        settings[f"TLS__{role}__CERT"] = "keys/certificate.pem"
        settings[f"TLS__{role}__KEY"] = "keys/key.pem"
    return {prefix + name: value for name, value in settings.items()} | IMPATIENT


def test_a_worker_that_is_cut_off_changes_no_bit(machine, data, local_bits):
    env = tls_settings() | trap_at("round 2")
    with wired(machine, 2) as nodes:
        start_dask(machine, "scheduler", "--host", "10.9.0.1", "--protocol", "tls", env=env)
        for node in nodes:
            start_dask(node, "worker", "--nthreads=1", "--no-nanny", env=env).wait_for("Registered")
        arguments = [*training("lmnn", data), "--scheduler", "scheduler.json"]
        assert "cannot reach the scheduler" in Command(machine, *arguments).ends_with(3).text
        command = Command(machine, *arguments, env=env)
        address = command.victim()["address"]
        machine.run("ip", "link", "set", "port0" if "10.9.0.2" in address else "port1", "down")
        assert f"lost {address}" in command.ends_with(0).text
    assert bits("model.h5") == local_bits("lmnn")


def start_scheduler(machine):
    scheduler = start_dask(machine, "scheduler", "--host", "127.0.0.1", env=IMPATIENT)
    until(Path("scheduler.json").exists, "the scheduler")
    return scheduler


def test_a_dead_scheduler_is_a_cluster_failure_that_can_be_resumed(machine, data, local_bits):
    scheduler = start_scheduler(machine)
    start_dask(machine, "worker", "--nthreads=1", "--no-nanny", env=IMPATIENT | trap_at("round 2"))
    arguments = [*training("lmnn", data), "--checkpoint", "saved"]
    command = Command(machine, *arguments, "--scheduler", "127.0.0.1:8786", env=IMPATIENT)
    command.victim()
    scheduler.process.kill()
    assert re.search("distml: error: .*scheduler", command.ends_with(3).text)
    assert "resuming from" in Command(machine, *arguments).ends_with(0).text
    assert bits("model.h5") == local_bits("lmnn")


@pytest.mark.parametrize(
    ("package", "complaint"),
    [("__version__ = '0.0.1'", "has distml 0.0.1"), ("import absent", "has no distml")],
)
def test_a_worker_with_another_distml_is_named(machine, data, package, complaint):
    start_scheduler(machine)
    Path("old").mkdir()
    Path("old/distml.py").write_text(package)
    start_dask(machine, "worker", "--no-nanny", env={"PYTHONPATH": "old"})
    command = Command(machine, *training("lmnn", data), "--scheduler", "scheduler.json")
    assert re.search(rf"worker tcp://127.0.0.1:\d+ {complaint}", command.ends_with(3).text)
    assert not command.rounds


def test_the_wait_for_workers_or_a_scheduler_is_bounded(machine, data):
    arguments = [*training("lmnn", data), "--scheduler", "scheduler.json", "--worker-timeout", "1"]
    assert "no such file" in Command(machine, *arguments, env=IMPATIENT).ends_with(3).text
    start_scheduler(machine)
    assert "0 of 1 workers" in Command(machine, *arguments).ends_with(3).text
