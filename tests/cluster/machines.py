"""Network namespaces that stand in for machines, and a two-node SLURM inside one of them."""

import os
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

SLURM_CONF = """\
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
AuthInfo=socket={folder}/munge.sock,cred_expire=5
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
StateSaveLocation={folder}
SlurmdSpoolDir={folder}/spool-%n
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd-%n.pid
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
DefMemPerCPU=1500
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1
KillWait=10
NodeName=n1 NodeHostname=localhost NodeAddr=127.0.0.1 Port=6821 CPUs=8 RealMemory=16000
NodeName=n2 NodeHostname=localhost NodeAddr=127.0.0.1 Port=6822 CPUs=8 RealMemory=16000
PartitionName=debug Nodes=ALL Default=YES MaxTime=600
PartitionName=closed Nodes=ALL State=DOWN
PartitionName=hidden Nodes=ALL State=DOWN Hidden=YES DefaultTime=7
"""


def until(condition, what, seconds=240):
    """Wait for a condition, and return its value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(0.02)
    return value


class Machine:
    """A network of its own, with nothing but loopback until it is wired to another."""

    def __init__(self):
        script = "hostname localhost && ip link set lo up && echo && exec sleep infinity"
        self._holder = subprocess.Popen(
            ["unshare", "--net", "--uts", "sh", "-c", script], stdout=subprocess.PIPE
        )
        with self._holder.stdout:
            assert self._holder.stdout.readline(), "cannot make a network namespace"
        self.pid = self._holder.pid
        self._network = network_of(self.pid)
        assert self._network != network_of(os.getpid())
        self.environment = {k: v for k, v in os.environ.items() if not k.startswith("SLURM_")}
        self.run("ip", "addr", "add", "127.0.0.2/8", "dev", "lo")  # getaddrinfo needs a second

    def start(self, *command, env=None, **options):
        inside = ["nsenter", "--target", str(self.pid), "--net", "--uts", *map(str, command)]
        return subprocess.Popen(inside, env=self.environment | (env or {}), text=True, **options)

    def run(self, *command, **options):
        process = self.start(*command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, **options)
        output, errors = process.communicate(timeout=240)
        assert process.returncode == 0, errors
        return output.strip()

    def processes(self, word=""):
        """Everything that was started here, and has a word in its command line."""
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error, OSError):
                if network_of(process.pid) == self._network and word in " ".join(process.cmdline()):
                    found.append(process)
        return found

    def workers(self):
        return self.processes("multiprocessing.spawn")

    def close(self):
        for process in self.processes():
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self._holder.wait()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()


def network_of(pid):
    return Path(f"/proc/{pid}/ns/net").readlink()


class Slurm(Machine):
    def boot(self, folder):
        (folder / "slurm.conf").write_text(SLURM_CONF.format(folder=folder))
        self.environment["SLURM_CONF"] = str(folder / "slurm.conf")
        self.run("mungekey", "--create", "--keyfile", folder / "munge.key")
        files = [f"--{kind}-file={folder}/munge.{kind}" for kind in ("key", "pid", "log", "seed")]
        self.run("munged", "--force", f"--socket={folder}/munge.sock", *files)
        self.run("slurmctld", "-c", "-L", folder / "slurmctld.log")
        for node in ("n1", "n2"):
            self.run("slurmd", "-c", "-N", node, "-L", folder / f"slurmd-{node}.log")
        self.wait_until_idle()

    def wait_until_idle(self):
        until(lambda: self.run("sinfo", "-h", "-p", "debug", "-o", "%T") == "idle", "idle nodes")

    def jobs(self):
        return self.run("squeue", "--all", "--noheader", "--format=%i").split()

    def exit_code(self, job):
        """Wait for a job to end for good."""
        until(lambda: time.sleep(0.3) or job not in self.jobs(), f"the end of job {job}")
        facts = self.run("scontrol", "show", "job", job).split()
        return int(next(f for f in facts if f.startswith("ExitCode="))[9:].split(":")[0])


@contextmanager
def wired(hub, n_spokes):
    """Yield machines at 10.9.0.2 and up, on one bridge with the hub at 10.9.0.1."""
    spokes = [Machine() for _ in range(n_spokes)]
    try:
        hub.run("ip", "link", "add", "eth0", "type", "bridge")
        for number, spoke in enumerate(spokes):
            peer = ["peer", "name", "eth0", "netns", spoke.pid]
            hub.run("ip", "link", "add", f"port{number}", "type", "veth", *peer)
            hub.run("ip", "link", "set", f"port{number}", "master", "eth0", "up")
        for number, machine in enumerate([hub, *spokes], 1):
            machine.run("ip", "addr", "add", f"10.9.0.{number}/24", "dev", "eth0")
            machine.run("ip", "link", "set", "eth0", "up")
        yield spokes
    finally:
        for spoke in spokes:
            spoke.close()
