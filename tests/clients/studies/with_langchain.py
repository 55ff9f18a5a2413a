from common import ASK, weather
from langchain.agents import create_agent
from langchain_openai import ChatOpenAI

model = ChatOpenAI(model="m")
print(model.invoke("Hi").content)
print("".join(chunk.content for chunk in model.stream("Hi")))
graph = create_agent(model, [weather])  # a LangGraph graph
print(graph.invoke({"messages": ASK})["messages"][-1].content)
