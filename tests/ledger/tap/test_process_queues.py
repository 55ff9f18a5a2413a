"""Processes that share a queue move the same items in a replay, whichever of them is the quicker there."""

import pytest

from tests.support.project import LIGHT

heavy = pytest.mark.heavy

START = """
import multiprocessing, queue, select, ledger
def dawdle(worker):
    "Worker 0 is the slow one until the flag is set, and then worker 1. No recorded wait says so."
    select.select([], [], [], 0.3 * (worker == os.access(FLAG, os.F_OK)))
def work(worker, todo, done):
    dawdle(worker)
    while (n := take(todo)) is not None:
        reply = ask(f"item {n}")
        if n >= 2:
            dawdle(worker)
        done.put((worker, n, reply))
def take(todo):
    return todo.get()
def main(method, kind, last=(None, None)):
    context = multiprocessing.get_context(method)
    todo, done = getattr(context, kind)(), getattr(context, kind)()
    [todo.put(n) for n in [*range(4), *last]]
    workers = [context.Process(target=work, args=(n, todo, done), daemon=True) for n in range(2)]
    [each.start() for each in workers]
    ledger.fact("results", results := [list(done.get()) for _ in range(4)])
    [each.join() if last else each.terminate() for each in workers]
    return results
"""
WITHOUT_WAITING = """
def take(todo):
    while True:
        try:
            return todo.get_nowait()
        except queue.Empty:
            time.sleep(0.01)
import time
"""
STUDIES = {
    "forked": "main('fork', 'Queue')",
    "spawned": "if __name__ == '__main__':\n    main('spawn', 'JoinableQueue')",
    "the multiprocess package": "import multiprocess as multiprocessing\nmain('fork', 'Queue')",
    "a SimpleQueue": "main('fork', 'SimpleQueue')",
    "terminated while they wait": "main('fork', 'Queue', last=())",
    "with no waiting": WITHOUT_WAITING + "main('fork', 'Queue')",
}


@pytest.mark.parametrize("name", [name if name == "forked" else pytest.param(name, marks=heavy) for name in STUDIES])
def test_each_process_takes_and_puts_in_its_recorded_turn(project, tmp_path, name):
    pytest.importorskip("multiprocess" if "package" in name else "multiprocessing")
    flag = tmp_path / "flag"
    project.study(f"FLAG = {str(flag)!r}{START}{STUDIES[name]}", LIGHT)
    project.run()
    flag.touch()
    assert project.replay()["reconstructed_llm_requests"] == 4


@heavy
def test_a_queue_outlives_the_task_that_first_put_into_it(project):
    code = """
        import multiprocessing, ledger
        todo = multiprocessing.Queue()
        for n in range(3):
            with ledger.task(item=n):
                todo.put(n)
        ledger.fact("items", [todo.get() for _ in range(3)])
        todo.put("left over")
    """
    project.study(code, "")
    project.run()
    project.verify()
    project.replay()


@heavy
def test_a_process_that_never_comes_for_its_item_is_not_waited_for(project, tmp_path):
    flag = tmp_path / "flag"
    code = f"""
        import multiprocessing, os, ledger
        fork = multiprocessing.get_context("fork")
        todo = fork.Queue()
        todo.put("a"), todo.put("b")
        child = fork.Process(target=lambda: os.access({str(flag)!r}, os.F_OK) or todo.get())
        child.start(), child.join()
        ledger.fact("item", todo.get())
    """
    project.study(code, "")
    project.run()
    flag.touch()
    assert "fact_differs" in str(project.replay(code=1))


DYING = """
def dawdle(worker):
    sum(range(10_000_000 * (worker == os.access(FLAG, os.F_OK))))
print(main("fork", "Queue"), flush=True)
os.access(FLAG, os.F_OK) or os._exit(9)
ask("last")
"""


@heavy
def test_a_resume_gives_each_process_its_items_again_and_pays_for_only_the_rest(project, provider, tmp_path):
    flag = tmp_path / "flag"
    project.study(f"FLAG = {str(flag)!r}{START}{DYING}", LIGHT)
    first = project.run(code=None).stdout
    assert first.count("re: item") == 4
    flag.touch()
    assert (project.run().stdout, provider.prompts[4:]) == (first, ["last"])
