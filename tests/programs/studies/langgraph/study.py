import json
from pathlib import Path

from langchain_openai import ChatOpenAI
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition


def add(a: int, b: int) -> int:
    """Adds two numbers."""
    return a + b


model = ChatOpenAI(model="gpt-4o-mini").bind_tools([add])
builder = StateGraph(MessagesState)
builder.add_node("model", lambda state: {"messages": [model.invoke(state["messages"])]})
builder.add_node("tools", ToolNode([add]))
builder.add_edge(START, "model")
builder.add_conditional_edges("model", tools_condition)
builder.add_edge("tools", "model")

with SqliteSaver.from_conn_string("checkpoints.db") as saver:
    graph, config = builder.compile(checkpointer=saver), {"configurable": {"thread_id": "1"}}
    for n in range(3):
        state = graph.invoke({"messages": [("user", f"What is {n} + 4?")]}, config)
        state["messages"][-1].pretty_print()
Path("results.json").write_text(json.dumps([message.content for message in state["messages"]]))
