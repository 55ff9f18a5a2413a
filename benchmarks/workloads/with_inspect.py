"""The same chats as an Inspect task."""

from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.model import ChatMessageUser
from inspect_ai.scorer import includes
from inspect_ai.solver import Generate, Solver, TaskState, solver
from prose import Prose


@solver
def talk(turns: int) -> Solver:
    prose = Prose(3)

    async def solve(state: TaskState, generate: Generate) -> TaskState:
        for _ in range(turns - 1):
            state = await generate(state)
            state.messages.append(ChatMessageUser(content=prose.text(500)))
        return await generate(state)

    return solve


@task
def chats(chats: int, turns: int) -> Task:
    prose = Prose(2)
    return Task([Sample(prose.text(500), target="e") for _ in range(chats)], solver=talk(turns), scorer=includes())
