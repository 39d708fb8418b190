"""One module a protocol.

The common ones are compiled: they write *events*, from which an `Assembler` makes records. The
others get whole messages in Python, through a `Conversation` for each flow.
"""
