from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.scorer import model_graded_qa
from inspect_ai.solver import generate, system_message


@task
def sums():
    samples = [Sample(input=f"What is {n} + 4?", target=str(n + 4)) for n in range(6)]
    return Task(dataset=samples, solver=[system_message("Be brief."), generate()], scorer=model_graded_qa())
