"""What one workload is given: the provider, its processes, a way to repeat, and the report."""

import contextlib
import statistics

from clients import CLIENTS
from frontend import Metered
from worker import Worker


class Bench(contextlib.ExitStack):
    def __init__(self, report, only, repeats):
        super().__init__()
        self.report, self._repeats = report, repeats
        self.names = [name for name in CLIENTS if not only or name in (*only, "nbtools")]
        self._workers = {}

    def __enter__(self):
        self._provider = self.enter_context(Worker())
        self.url = self._provider.call("scripts.serve")
        return self

    def job(self, job, name, *arguments, worker=None):
        """Run one of jobs.py, by default in the process that belongs to this client."""
        if not worker and name not in self._workers:
            self._workers[name] = self.enter_context(Worker())
        worker = worker or self._workers[name]
        before = self._provider.call("time.process_time")
        figures = worker.call(f"jobs.{job}", name, self.url, *arguments)
        return figures | {"provider": self._provider.call("time.process_time") - before}

    def kernel(self, *setup):
        chat = f"%chat short --base-url {self.url}"
        return self.enter_context(Metered("%load_ext nbtools", chat, *setup))

    def medians(self, measure, cases, repeats):
        """Each figure's median for each case. Cases take turns, so that noise falls on all."""
        runs = {case: [] for case in cases}
        order = list(runs)
        for _ in range(self._repeats or repeats):
            for case in order:
                runs[case].append(measure(case))
            order.append(order.pop(0))
        return {
            case: {key: statistics.median(run[key] for run in done) for key in done[0]}
            for case, done in runs.items()
        }
