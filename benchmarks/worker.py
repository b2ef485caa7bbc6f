"""One contender on one problem, in a process of its own.

Takes a JSON request as its argument and appends each finding to a file as soon as it has it,
because a peer that is too slow is ended by an alarm in the middle of a call.
"""

import json
import math
import signal
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks import data
from benchmarks.accuracy import Verdict, judge
from benchmarks.peers import LOOPED_JOBS, PEERS, Peer, Settings
from benchmarks.problem import Answer, Problem, Run

Finding = dict[str, Any]
Check = Callable[[Answer], Verdict]
TIGHTEST = 14
LONG_CALL = 10.0  # seconds; next to a peer's call this long, warming up is lost in the noise


def timed(call: Callable[[], Any], limit: float = math.inf) -> tuple[float, Any]:
    # Left unhandled, the alarm ends the process, even inside compiled code.
    signal.setitimer(signal.ITIMER_REAL, limit if math.isfinite(limit) else 0)
    start = time.perf_counter()
    result = call()
    seconds = time.perf_counter() - start
    signal.setitimer(signal.ITIMER_REAL, 0)
    return seconds, result


def warm_time(call: Callable[[], Any], seconds: float = 1.0) -> float:
    """The best of as many calls as fill `seconds`."""
    best, end = math.inf, time.perf_counter() + seconds
    while best == math.inf or time.perf_counter() < end:
        best = min(best, timed(call)[0])
    return best


def time_ours(problem: Problem, check: Check, call: str, compile: bool) -> Finding:
    """The first call at the defaults, and the warm time with and without `compile=True`."""
    from benchmarks.ours import CALLS, NO_COMPILE_OPTION

    prepare = CALLS[call or problem.job]
    prepare(data.tiny(problem)).call()
    run = prepare(problem)
    finding: Finding = {}
    finding["first"], result = timed(run.call)
    finding["plain"] = warm_time(run.call)
    results = [result]
    if compile and call not in NO_COMPILE_OPTION:
        compiled = prepare(problem, compile=True)
        results.append(compiled.call())
        finding["compiled"] = warm_time(compiled.call)
    # Checked last, so that the check's BLAS threads are not still spinning during the timing.
    verdicts = [check(run.read(result)) for result in results]
    return finding | max(verdicts, key=lambda verdict: (verdict.fault, verdict.gap))._asdict()


def try_peer(
    peer: Peer, problem: Problem, check: Check, settings: Settings, limit: float | None = None
) -> Finding:
    """With a `limit`, a quick trial for the search; without, the timing to report."""
    # Prepared twice: the thread limit reaches only libraries that are already loaded.
    peer.prepare(problem, settings._replace(processes=1))
    with threadpool_limits(settings.threads):
        run: Run = peer.prepare(problem, settings)
        share = len(range(0, problem.n_models, settings.stride)) / problem.n_models
        # The allowances cover a cold first call, and R's start-up and repeats.
        allowed = (limit or math.inf) * share + 1
        seconds, result = timed(run.call, allowed + 5 if peer.times_itself else allowed)
        if limit is None and seconds < LONG_CALL and not peer.times_itself:
            seconds = min(seconds, warm_time(run.call))
        answer = run.read(result)
        verdict = check(answer)
        if answer.seconds is not None:
            seconds = answer.seconds
        elif limit and not verdict.fault and seconds < (LONG_CALL if settings.processes > 1 else 1):
            # A short call is noisy, and a first call on new processes is far from warm.
            seconds = min(seconds, warm_time(run.call, 0.2))
    return {"seconds": seconds / share, "settings": settings._asdict()} | verdict._asdict()


def stalled(gaps: list[float]) -> bool:
    """Three tighter tolerances in a row gained nothing, as at the limit of float32."""
    return len(gaps) > 3 and gaps[-1] > gaps[-4] / 2


def search(
    peer: Peer, problem: Problem, check: Check, stride: int, limit: float
) -> Iterator[Finding]:
    """The loosest accurate tolerance, under each way of using the two cores."""
    layouts = [(2, 1), (1, 1)]
    if problem.job in (*LOOPED_JOBS, "cv"):
        layouts = [(1, 2), (2, 1)]  # forking comes first: it is unsafe once OpenMP has run
    elif peer.times_itself:
        layouts = [(1, 1)]
    for to_float64 in [True, False] if problem.X.dtype == np.float32 else [False]:
        digits, gaps = peer.loosest, []
        for threads, processes in layouts:
            while digits <= TIGHTEST and not stalled(gaps):
                settings = Settings(float(f"1e-{digits}"), threads, processes, to_float64, stride)
                finding = try_peer(peer, problem, check, settings, limit)
                yield finding
                if not finding["fault"]:
                    limit = min(limit, 2 * finding["seconds"])
                    break
                digits += 1
                gaps.append(finding["gap"])


def work(request: dict[str, Any]) -> Iterator[Finding]:
    folder = Path(request["folder"])
    problem = Problem.load(folder / "data")
    optima = folder / "optima.json"
    known = json.loads(optima.read_text()) if optima.exists() else {}

    def check(answer: Answer) -> Verdict:
        verdict = judge(problem, answer, known)
        optima.write_text(json.dumps(known))
        return verdict

    if request["contender"] == "ours":
        yield time_ours(problem, check, request["call"], request["compile"])
        return
    peer = PEERS[request["contender"]]
    try:
        if "settings" in request:
            yield try_peer(peer, problem, check, Settings(**request["settings"]))
        else:
            yield from search(peer, problem, check, request["stride"], request["limit"])
    except ModuleNotFoundError:
        yield {"fault": "skipped, not installed"}


if __name__ == "__main__":
    warnings.simplefilter("ignore")  # the check judges convergence, not the contender
    request = json.loads(sys.argv[1])
    with open(request["output"], "w") as output:
        write = partial(print, file=output, flush=True)
        for finding in work(request):
            write(json.dumps(finding))
