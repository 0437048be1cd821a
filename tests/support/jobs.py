"""A job in a folder of its own, and a cluster on loopback to run it on."""

import contextlib
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import yaml

from bayesmap import save_model
from support.mapped import contents, three_classes, write_scene

COMMAND = (sys.executable, "-m", "bayesmap")


@dataclass(frozen=True)
class Project:
    """job.yaml maps incoming/*.tif to maps/ with model.yaml."""

    folder: Path

    @classmethod
    def create(cls, folder, names="ab", shape=(60, 70), **settings):
        project = cls(folder)
        (folder / "incoming").mkdir(parents=True)
        for seed, name in enumerate(names):
            write_scene(project.scene(name), shape, seed, nodata=0, block=256)
        save_model(three_classes(), folder / "model.yaml")
        project.write_job(**settings)
        return project

    @property
    def job(self):
        return self.folder / "job.yaml"

    @property
    def maps(self):
        return self.folder / "maps"

    def scene(self, name):
        return self.folder / "incoming" / f"{name}.tif"

    def write_job(self, **settings):
        usual = {"model": "model.yaml", "scenes": "incoming/*.tif", "output": "maps/{name}.tif"}
        chosen = {key: value for key, value in (usual | settings).items() if value is not None}
        self.job.write_text(yaml.safe_dump(chosen, sort_keys=False))

    def outputs(self):
        """The bytes of each published file."""
        return {name: data for name, data in contents(self.maps).items() if name[0] != "."}

    def leftovers(self):
        return list(self.maps.rglob("*draft*"))

    def start(self, *flags, **settings):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen([*COMMAND, "run", self.job, "--json", *flags], **pipes | settings)

    def wait_for_draft(self, process, count=1):
        """Until the run is writing its first maps, or has ended."""
        while process.poll() is None and len([*self.maps.glob(".bayesmap-draft-*")]) < count:
            time.sleep(0.001)


@contextlib.contextmanager
def local_cluster(workers=2):
    """One-thread workers in processes of their own. Gives a client."""
    from distributed import Client, LocalCluster

    private = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_port": 0}
    cluster = LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        scheduler_kwargs={"dashboard": False},
        silence_logs="CRITICAL",
        **private,
    )
    with cluster, Client(cluster, set_as_default=False) as client:
        yield client
