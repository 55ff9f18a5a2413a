"""What the files that a study never reads cost its replay."""

from collections.abc import Iterator

from benchmarks.harness import Bench, Row

FOLDERS, FILES_IN_EACH = 200, 1000


def unread(bench: Bench) -> Iterator[Row]:
    seconds = []
    for folders in (0, FOLDERS):
        with bench.folder() as project:
            for number in range(folders):
                (folder := project / "corpus" / str(number)).mkdir(parents=True)
                for name in range(FILES_IN_EACH):
                    (folder / f"{name}.txt").touch()
            bench.time(project, "ledger run shapes.py facts 10")
            seconds.append(sorted(bench.time(project, "replay") for _ in range(bench.rounds))[bench.rounds // 2])
    work = f"a replay beside {FOLDERS * FILES_IN_EACH:,} files that it never reads, against none"
    yield Row(work, f"{seconds[1]:.2f} against {seconds[0]:.2f} s", seconds[1] / seconds[0], most=1.25)
