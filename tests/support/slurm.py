"""A real Slurm for the tests: four nodes of four stand-in A100s, in a network namespace with only loopback.

Its jobs reach no hub, like those of many clusters. It needs root and .ci/install-system-packages.
"""

import ctypes
import os
import pwd
import shutil
import socket
import stat
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from support.project import wait_until

CLIENTS = ("sacct", "sacctmgr", "sbatch", "scancel", "scontrol", "sinfo", "squeue", "srun", "sshare")
USER = "researcher"  # an ordinary one
_SEARCH = "/usr/lib/slurm-clients:/usr/sbin:/usr/bin:/sbin:/bin"
_NODES = [f"node{number}" for number in range(1, 5)]
_CONTROL_PORT, _ACCOUNTING_PORT, _DATABASE_PORT = 6817, 6819, 3306


def why_not():
    programs = ("slurmctld", "slurmd", "slurmdbd", "munged", "mariadbd", "ip", "nsenter", *CLIENTS)
    if missing := [program for program in programs if not shutil.which(program, path=_SEARCH)]:
        return f"a test cluster needs {', '.join(missing)}; see .ci/install-system-packages"
    if USER not in {entry.pw_name for entry in pwd.getpwall()}:
        return f"a test cluster needs the user {USER}; see .ci/install-system-packages"
    return None if os.geteuid() == 0 else "a test cluster needs root"


def _lines(**settings):
    return "".join(f"{key}={value}\n" for key, value in settings.items())


class Cluster:
    def __init__(self):
        self.home = Path(tempfile.mkdtemp(prefix="slurm-"))
        self.home.chmod(0o755)
        self.bin = self.home / "bin"
        self._name = f"refusal-audit-{os.getpid()}"
        self._network = f"/run/netns/{self._name}"
        self._environment = {"PATH": _SEARCH, "SLURM_CONF": str(self.home / "slurm.conf")}
        self._daemons = {}

    def ask(self, *command):
        inside = ["nsenter", f"--net={self._network}", *map(str, command)]
        done = subprocess.run(inside, env=self._environment, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def inside(self, make):
        """Call `make` in the cluster's network, so that a socket which it opens is within the jobs' reach."""

        def enter():
            with Path(self._network).open() as network:
                assert ctypes.CDLL(None).setns(network.fileno(), 0) == 0
            return make()

        with ThreadPoolExecutor(1) as thread:
            return thread.submit(enter).result()

    def jobs(self, *options):
        """Of the queue: id, state, nodes, GPUs and Snakemake's comment."""
        listing = self.ask("squeue", "--noheader", "--format=%i|%T|%N|%b|%k", *options)
        return [
            dict(zip(("id", "state", "node", "gres", "comment"), line.split("|"), strict=True))
            for line in listing.splitlines()
        ]

    def start(self):
        self._configure()
        home = self.home
        subprocess.run(["ip", "netns", "add", self._name], env=self._environment, check=True)
        self.ask("ip", "link", "set", "lo", "up")
        self.ask("ip", "address", "add", "127.0.0.2/8", "dev", "lo")  # with only 127.0.0.1, no name resolves
        self.ask("mungekey", "--create", f"--keyfile={home}/munge.key")
        files = [f"--{kind}-file={home}/munge.{kind}" for kind in ("key", "pid", "seed", "log")]
        self._launch("munged", "munged", "--foreground", "--force", f"--socket={home}/munge.socket", *files)
        database = ["--no-defaults", "--user=root", f"--datadir={home}/database"]
        self.ask(
            "mariadb-install-db", *database, "--skip-test-db", "--auth-root-authentication-method=normal"
        )
        self._launch(
            "mariadbd", "mariadbd", *database, f"--socket={home}/database.socket", port=_DATABASE_PORT
        )
        self._launch("slurmdbd", "slurmdbd", "-D", port=_ACCOUNTING_PORT)
        for entry in ("cluster test", "account lab", f"user root,{USER} account=lab"):
            self.ask("sacctmgr", "--immediate", "add", *entry.split())
        self._launch("slurmctld", "slurmctld", "-D", port=_CONTROL_PORT)
        for node in _NODES:
            self.start_node(node)
        wait_until(lambda: set(self.ask("sinfo", "--noheader", "--format=%t").split()) == {"idle"})

    def start_node(self, node):
        self._launch(node, "slurmd", "-D", "-N", node)

    def stop(self):
        if "slurmctld" in self._daemons and self._daemons["slurmctld"].poll() is None:
            for user in ("root", USER):
                self.ask("scancel", f"--user={user}")
            wait_until(lambda: not self.jobs())
        for daemon in reversed(self._daemons.values()):
            daemon.terminate()
            daemon.wait(60)
        subprocess.run(["ip", "netns", "delete", self._name], env=self._environment, check=False)
        shutil.rmtree(self.home, ignore_errors=True)

    def _launch(self, name, *command, port=None):
        with (self.home / f"{name}.output").open("a") as log:
            self._daemons[name] = subprocess.Popen(
                ["nsenter", f"--net={self._network}", *command],
                env=self._environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        if port:
            wait_until(lambda: f":{port} " in self.ask("ss", "--listening", "--tcp", "--numeric"))

    def _configure(self):
        home, host = self.home, socket.gethostname().split(".")[0]
        self.bin.mkdir()
        for client in CLIENTS:  # Snakemake's plugins drop SLURM_CONF, so each client sets it for itself
            program = shutil.which(client, path=_SEARCH)
            script = [
                "#!/bin/sh",
                f"export SLURM_CONF={home}/slurm.conf",
                f'[ "$(id -u)" = 0 ] || exec {program} "$@"',  # other users are started inside the network
                f'exec nsenter --net={self._network} {program} "$@"',
            ]
            (self.bin / client).write_text("\n".join(script))
            (self.bin / client).chmod(0o755)
        for number in range(4):  # Slurm hands out a GPU only if it has a device file
            os.mknod(home / f"gpu{number}", stat.S_IFCHR | 0o666, os.makedev(1, 3))
        (home / "gres.conf").write_text(f"Name=gpu Type=a100 File={home}/gpu[0-3]\n")
        common = _lines(SlurmUser="root", AuthType="auth/munge", AuthInfo=f"socket={home}/munge.socket")
        (home / "slurmdbd.conf").write_text(
            common
            + _lines(DbdHost="localhost", DbdAddr="127.0.0.1", PidFile=home / "slurmdbd.pid")
            + _lines(StorageType="accounting_storage/mysql", StorageHost="127.0.0.1", StorageUser="root")
        )
        (home / "slurmdbd.conf").chmod(0o600)
        machine = f"NodeHostname={host} NodeAddr=127.0.0.1 CPUs=32 RealMemory=256000 Gres=gpu:a100:4"
        (home / "slurm.conf").write_text(
            common
            + _lines(ClusterName="test", SlurmctldHost=f"{host}(127.0.0.1)", MailProg="/bin/true")
            + _lines(StateSaveLocation=home / "state", SlurmdSpoolDir=home / "spool-%n")
            + _lines(SlurmctldPidFile=home / "slurmctld.pid", SlurmdPidFile=home / "%n.pid")
            + _lines(ProctrackType="proctrack/pgid", TaskPlugin="task/none", MpiDefault="none", KillWait=10)
            + _lines(SelectType="select/cons_tres", SelectTypeParameters="CR_Core_Memory", GresTypes="gpu")
            + _lines(SlurmdParameters="config_overrides", ReturnToService=2, EnforcePartLimits="ALL")
            + _lines(SchedulerParameters="batch_sched_delay=0,sched_interval=1")
            + _lines(AccountingStorageType="accounting_storage/slurmdbd", AccountingStorageHost="127.0.0.1")
            + _lines(
                AccountingStoragePass=home / "munge.socket", AccountingStorageTRES="gres/gpu,gres/gpu:a100"
            )
            + _lines(
                AccountingStoreFlags="job_comment", PreemptType="preempt/partition_prio", PreemptMode="CANCEL"
            )
            + "".join(f"NodeName={node} Port={7000 + n} {machine}\n" for n, node in enumerate(_NODES))
            + "PartitionName=cpu Nodes=ALL Default=YES\nPartitionName=gpu Nodes=ALL MaxTime=600\n"
            + "PartitionName=urgent Nodes=ALL PriorityTier=9\n"
        )
