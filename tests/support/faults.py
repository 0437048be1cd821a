"""Break a running job, and check what it has published. Any wrong file fails an assertion."""

import json
import os
import resource
import shutil
import signal
import time
from collections import Counter
from functools import partial

import numpy as np

import bayesmap
from support.jobs import Project
from support.mapped import three_classes
from support.servers import http_server

SETTINGS = {"layer": "confidence", "preview": "maps/{name}.png"}


class FaultTest:
    """Each trial starts with no maps, or with those of an earlier model, which it must replace."""

    def __init__(self, folder, names="abcd", shape=(600, 600), seed=0):
        self.project = project = Project.create(folder, names, shape, **SETTINGS)
        self.names, self.random, self.counts = names, np.random.default_rng(seed), Counter()
        bayesmap.run(project.job)
        self.earlier = project.outputs()
        project.maps.rename(folder / "earlier")
        bayesmap.save_model(three_classes(priors=(3, 2, 1)), folder / "model.yaml")
        self.seconds = bayesmap.run(project.job).seconds
        self.clean = project.outputs()

    def kill(self):
        """SIGKILL at a random moment after the first draft is opened."""
        while True:  # a run that ends before its kill does not count
            self._reset()
            with self.project.start() as process:
                self.project.wait_for_draft(process)
                time.sleep(self.random.uniform(0, 1.2 * self.seconds))
                process.kill()
                process.communicate()
            self._check_and_finish()
            if process.returncode == -signal.SIGKILL:
                return

    def fill_disk(self, share):
        """No file may grow past this share of the largest output's size."""
        self._reset()
        size = int(share * max(map(len, self.clean.values())))
        limit = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (size, size))
        process = self.project.start(preexec_fn=limit)
        result, log = process.communicate()
        errors = [each["error"] for each in json.loads(result)["failed"]]
        assert process.returncode == 1 and all("Cannot write" in error for error in errors), log
        assert "Traceback" not in log and not self.project.leftovers()
        self._check_and_finish()

    def kill_worker(self, client):
        """The run must finish by itself."""
        self._reset()
        victim = self.random.choice(sorted(client.run(os.getpid).values()))
        process = self.project.start("--scheduler", client.scheduler.address)
        self.project.wait_for_draft(process)
        time.sleep(self.random.uniform(0, self.seconds / 2))
        os.kill(victim, signal.SIGKILL)
        _, log = process.communicate()
        assert process.returncode == 0 and self.project.outputs() == self.clean, log
        self._check_and_finish()

    def drop_connections(self, every):
        """The server cuts every so many responses short, until the rerun."""
        self._reset()
        with http_server(self.project.folder / "incoming") as server:
            urls = [f"{server.url}/{name}.tif" for name in self.names]
            self.project.write_job(scenes=urls, **SETTINGS)
            server.behave(drop_every=every)
            result, log = self.project.start().communicate()
            assert "Traceback" not in log
            self.counts["scenes left for the rerun by the server"] += len(
                json.loads(result)["failed"]
            )
            server.behave()
            self._check_and_finish()
        self.project.write_job(**SETTINGS)

    def _reset(self):
        shutil.rmtree(self.project.maps)
        self.allowed = [self.clean]
        if self.random.random() < 0.5:
            shutil.copytree(self.project.folder / "earlier", self.project.maps)
            self.allowed.append(self.earlier)

    def _check_and_finish(self):
        published = self.project.outputs()
        for name, content in published.items():
            is_table = name == "job.csv"  # it lists the scenes done so far
            assert is_table or any(content == each[name] for each in self.allowed), name
        if len(self.allowed) > 1:
            assert published.keys() == self.clean.keys(), "an earlier output was lost"
        finished = {n for n in self.names if published.get(f"{n}.tif") == self.clean[f"{n}.tif"]}
        for name in self.clean:
            if name.partition(".")[0] in finished:
                assert published[name] == self.clean[name], f"{name} came after its map"
        self.counts["files checked"] += len(published)
        self.counts["trials that left drafts"] += bool(self.project.leftovers())
        rerun = bayesmap.run(self.project.job)
        assert {each.name for each in rerun.done} == set(self.names) - finished
        assert self.project.outputs() == self.clean and not self.project.leftovers()
