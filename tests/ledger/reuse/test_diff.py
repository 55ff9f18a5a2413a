"""`ledger diff` of a reuse, and of outputs."""

import json


def test_a_pure_reuse_is_the_same_as_its_original(project, provider):
    provider.handler = lambda request, reply: reply.send({}, 429) if request.number == 1 else reply.chat("ok")
    project.study(
        """
        @ledger.action(reuse=True)
        def inner():
            return ask("b")
        while client.post(URL, json=body("a")).status_code != 200:
            pass
        inner()
        """,
        protocol="[prices.m]\ninput = 1000",
    )
    project.run()
    project.run("--reuse", "r1")
    assert "are the same" in project.ledger("diff", "r1", "r2").stdout


def test_the_outputs_come_first_and_a_reordered_one_takes_one_line(project):
    study = 'import json\nrows = %s\nopen("a.txt", "w").write("\\n".join(rows)); json.dump(rows, open("b.json", "w"))'
    for rows in (["x", "y", "z"], ["z", "x", "y"]):
        project.study(study % rows, start="")
        project.run()
    found = json.loads(project.ledger("diff", "r1", "r2", "--json", code=1).stdout)
    assert found["summary"].startswith(
        "r1 and r2 differ: a.txt changed only in the order of its lines;"
        " b.json changed only in the order of its entries;"
    )
    assert [item["detail"] for item in found["outputs"]] == [[], []]
    said = project.ledger("diff", "r1", "r2", code=1).stdout
    assert said.index("\nOutputs") < said.index("\nSources")
