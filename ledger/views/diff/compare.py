"""Running every comparison that two sides allow."""

from ledger.views.changes import short
from ledger.views.diff import cells, files, likeness, scores, settings
from ledger.views.diff.pairing import Pairing, arm_cells, pair_arms, pair_revisions, spellings
from ledger.views.diff.requests import Requests
from ledger.views.diff.result import Diff, counted
from ledger.views.diff.sides import Side
from ledger.views.diff.spending import compare_spending
from ledger.views.tally import family


def compare(left: Side, right: Side) -> Diff:
    """Either both sides name an arm, or neither does."""
    diff = Diff(left.name, right.name, arms=bool(left.arm))
    _doubt(diff, left, right)
    labelled = left.shows("task") and right.shows("task")
    arms = pair_arms(left, right) if left.arm and labelled else Pairing()
    if left.arm and not arms.pairs:
        diff.doubts.insert(0, _why_no_pairs(left, right) if labelled else "The cells' labels are withheld.")
        return diff
    settings.compare_protocol(diff, left, right)
    if not left.public and not right.public:
        files.compare_sources(diff, left, right)
        settings.compare_environment(diff, left, right)
        files.compare_inputs(diff, left, right)
    cells.compare_endings(diff, left, right)
    if left.arm:
        _compare_arms(diff, left, right, arms)
        return diff
    if labelled:
        _compare_revisions(diff, left, right)
    else:
        cells.compare_status_counts(diff, left, right)
        scores.compare_unpaired(diff, left, right)
    compare_spending(diff, left, right)
    return diff


def _doubt(diff: Diff, left: Side, right: Side) -> None:
    for name, side in {side.revision_name: side for side in (left, right)}.items():
        if side.public:
            withheld = "sources, environment, requests, replies and outputs"
            diff.doubts.append(f"{name} is a public copy: its {withheld} are withheld, and weren't compared.")
            continue
        if side.revision.status == "open":
            diff.doubts.append(f"{name} is still open, so only what it has recorded so far was compared.")
        if side.workspace.uncaptured:
            diff.note(f"{name} made connections that weren't captured, and so weren't compared.")


def _compare_results(diff: Diff, left: Side, right: Side, pairing: Pairing) -> None:
    cells.compare_cells(diff, left, right, pairing)
    if left.shows("fact") and right.shows("fact"):
        cells.compare_facts(diff, left, right, pairing)
    scores.compare_paired(diff, left, right, pairing)


def _compare_revisions(diff: Diff, left: Side, right: Side) -> None:
    pairing = pair_revisions(left, right)
    diff.pairs = sum(task.is_cell for task, _ in pairing.pairs)
    _compare_results(diff, left, right, pairing)
    if left.public or right.public:
        return
    requests = Requests(diff, left, right)
    for pair in pairing.pairs:
        requests.compare(*pair)
    requests.report()
    any_order = likeness.concurrent(left.revision) or likeness.concurrent(right.revision)
    files.compare_printed(diff, left, right, pairing, any_order=any_order)
    files.compare_outputs(diff, left, right, any_order=any_order)


def _compare_arms(diff: Diff, left: Side, right: Side, arms: Pairing) -> None:
    diff.pairs = len(arms.pairs)
    pairing = Pairing([], arms.left_only, arms.right_only)
    requests, parted = Requests(diff, left, right), 0
    for pair in arms.pairs:
        start = len(pairing.pairs)
        pairing.pairs.append(pair)
        pairing.add_children(*pair)
        if left.public or right.public:
            continue
        if requests.compare_openings(*pair):
            for inner in pairing.pairs[start:]:
                requests.compare(*inner)
        else:
            parted += 1
    requests.report()
    if parted:
        diff.note(f"Only first requests were compared in the {counted(parted, 'pair')} where those differ.")
    _compare_results(diff, left, right, pairing)
    old, new = ([task for pair in arms.pairs for task in family(pair[index])] for index in (0, 1))
    compare_spending(diff, left, right, (old, new))


def _why_no_pairs(left: Side, right: Side) -> str:
    for side in (left, right):
        if next(arm_cells(side.revision.root, side.arm), None) is None:
            trees = (item for task in side.revision.tasks.values() for item in task.own_labels.items())
            known = dict.fromkeys((name, spellings(tree)[0]) for name, tree in trees)
            near = [f"{name}={value}" for name, value in known if name in side.arm]
            hint = short(", ".join(near or dict.fromkeys(name for name, _ in known)), 300) or "no labels"
            return f"No cell matches {side.name}. Its cells have: {hint}."
    return "No two cells of these arms agree in their other labels. Add those that differ to --left and --right."
