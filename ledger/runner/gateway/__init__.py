"""The gateway: records the HTTP calls of programs that have no tap, such as Node, R and curl.

It stands in for the base URLs that are set. To the runner it is one more process that sends the tap's messages.
"""
