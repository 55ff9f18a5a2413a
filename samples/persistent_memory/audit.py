"""An independent verifier: `replay --provider-disabled --audit audit.py`.

It imports nothing from the study. It restates the physics and the rules, and holds the record against them.
"""

import ast
import json
from collections import Counter
from typing import Any

from ledger import RevisionView, TaskView

PUBLIC_NAMES = {"bench": {"calibrate", "estimate", "integrate", "memory"}, "physics": {"Target"}}


def require(holds: bool, task: TaskView, complaint: str) -> None:
    if not holds:
        raise ValueError(f"{complaint}: {dict(task.labels)}")


def named(records: Any, name: str) -> list[Any]:
    return [record.value for record in records if record.name == name]


def rows(revision: RevisionView, controller: str = "") -> list[TaskView]:
    found = [t for t in revision.cells if t.status == "completed" and t.labels["condition"].startswith(controller)]
    if not found:
        raise ValueError(f"there is no completed {controller or 'scheduled'} row to check")
    return found


def hidden(revision: RevisionView, task: TaskView) -> tuple[float, dict[str, float]]:
    """The row's true coupling and its target."""
    (fixture,) = (
        fixture
        for fixture in named(revision.facts, "fixture")
        if all(fixture[key] == task.labels[key] for key in ("block", "apparatus"))
    )
    return fixture["coupling"], fixture["targets"][task.labels["visit"]]


def separation(coupling: float, start: float, velocity: float, steps: int) -> float:
    """Störmer's two-step form, where the study updates a velocity."""
    before, now = start - 0.05 * velocity, start
    for _ in range(steps):
        before, now = now, 2 * now - before - 0.0025 * coupling / now**2
    return now


def outcome(coupling: float, target: dict[str, float]) -> str:
    end = separation(coupling, target["separation"], target["velocity"], 12)
    return "shrinks" if target["separation"] - end > 0.0001 else "holds"


def misfit(coupling: float, observation: dict[str, Any]) -> float:
    """The worst distance of a reading from this coupling's path, in units of the sensor's last digit."""
    pairs = zip(range(1, 7), observation["readings"], strict=True)
    return float(max(abs(separation(coupling, observation["geometry"], 0, n) - x) * 1e6 for n, x in pairs))


def calibrations(task: TaskView) -> dict[int, Any]:
    """The task's observations by seq. A resubmission has no effect, so it doesn't count."""
    made = (action for action in task.actions if action.name == "calibrate" and action.accepted)
    return {action.seq: action.result for action in made if action.resubmission_of is None}


def permitted(revision: RevisionView, task: TaskView, before: int) -> dict[int, Any]:
    """The observations that the design lets this row remember at event `before`."""
    scope = ["condition", "block", "apparatus"]
    if task.labels["condition"].endswith("EPISODIC"):
        scope.append("position")
    peers = [other for other in revision.cells if all(other.labels[key] == task.labels[key] for key in scope)]
    return {seq: seen for other in peers for seq, seen in calibrations(other).items() if seq < before}


def check_labels_rescored(revision: RevisionView) -> int:
    for task in rows(revision):
        truth = outcome(*hidden(revision, task))
        due = {None: [], "abstain": [0], truth: [1]}.get(task.value, [-1])
        require(named(task.scores, "correct") == due, task, f"the score for {task.value!r} should be {due}")
        made = len(calibrations(task))
        require(named(task.scores, "calibrations") == [made], task, f"calibrations should be {made}")
    return len(rows(revision))


def check_sensor_precision(revision: RevisionView) -> int:
    """Every reading is the true separation, rounded to six decimals."""
    checked = 0
    for task in rows(revision):
        coupling, _ = hidden(revision, task)
        for seen in calibrations(task).values():
            rounded = all(x == round(x, 6) for x in seen["readings"])
            require(rounded and misfit(coupling, seen) < 0.5001, task, "the readings are not six-decimal ones")
            checked += 1
    return checked


def check_memory_scope(revision: RevisionView) -> int:
    """No recall reaches another block, apparatus or condition, and the model sees just its memory."""
    for task in rows(revision):
        for recall in task.recalls:
            foreign = set(recall.results) - set(permitted(revision, task, recall.seq))
            require(not foreign, task, f"memory leaks: events {sorted(foreign)} are outside the row's scope")
        for first in task.requests[:1]:
            due = list(permitted(revision, task, first.seq).values())
            require(len(first.messages) == 2, task, "the context is not fresh")
            shown = json.loads(first.messages[1].text)["observations"]
            require(shown == due, task, "the model was shown other observations than its memory holds")
    return sum(len(task.recalls) for task in rows(revision))


def check_baseline_policy_public_context_only(revision: RevisionView) -> bool:
    """The rule names only public tools, and each of its steps follows from readings and the target.

    Both halves are needed: a rule that peeks can still act exactly as an honest one would.
    """
    for name in foreign_names(ast.parse(revision.source("rule.py"))):
        raise ValueError(f"rule.py uses {name}, which is not one of the public tools")
    for task in rows(revision, "RULE"):
        _, target = hidden(revision, task)
        estimates = [fact for fact in task.facts if fact.name == "interval"]
        require(len(estimates) == 1, task, "the rule did not make exactly one estimate")
        known = list(permitted(revision, task, estimates[0].seq).values())
        require(len(known) == 1, task, f"the rule should rest on one calibration, not {len(known)}")
        low, high = estimates[0].value
        # The two ends of an honest interval are the two couplings that miss a reading by half a digit.
        tight = high - low > 1e-12 and all(abs(misfit(end, known[0]) - 0.5) < 1e-4 for end in (low, high))
        require(tight, task, "the interval does not follow from the readings")
        ends = {outcome(low, target), outcome(high, target)}
        due = ends.pop() if len(ends) == 1 else "abstain"
        require(task.value == due, task, "the answer does not follow from the interval")
    return True


def foreign_names(tree: ast.AST) -> list[str]:
    """Imports beyond the public tools, attributes, and names that the file did not bind itself."""
    nodes = list(ast.walk(tree))
    bound = {"str"} | {name for names in PUBLIC_NAMES.values() for name in names}
    bound |= {node.arg for node in nodes if isinstance(node, ast.arg)}
    bound |= {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    found = []
    for node in nodes:
        match node:
            case ast.Import(names):
                found += [alias.name for alias in names]
            case ast.ImportFrom(module, names):
                found += [f"{module}.{a.name}" for a in names if a.name not in PUBLIC_NAMES.get(module or "", ())]
            case ast.Attribute():
                found.append(ast.unparse(node))
            case ast.Name(name) if name not in bound:
                found.append(name)
    return found


def check_rule_provider_requests(revision: RevisionView) -> int:
    rule_rows = [task for task in revision.cells if task.labels["condition"].startswith("RULE")]
    for task in rule_rows:
        require(not task.requests, task, "a rule controller called the provider")
    return sum(len(task.requests) for task in rule_rows)


def check_design(revision: RevisionView) -> bool:
    """Each controller meets A, B, C, A, C, B with one restart, and a revisit has the other outcome."""
    orders: dict[tuple[str, int], str] = {}
    outcomes: Counter[tuple[str, int, str, str]] = Counter()
    for task in revision.cells:
        controller = task.labels["condition"], task.labels["block"]
        orders[controller] = orders.get(controller, "") + task.labels["apparatus"]
        outcomes[*controller, task.labels["apparatus"], outcome(*hidden(revision, task))] += 1
        require(len(task.requests) <= 8, task, "more than eight decisions")
    return set(orders.values()) == {"ABCACB"} and set(outcomes.values()) == {1} and revision.restarts == len(orders)
