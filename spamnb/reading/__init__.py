"""From a message's bytes to what the model needs of it. Every caller takes the same two steps:

    bytes or text  --message.unwrap-->  Message  --document.read-->  Document

`contained.read_contained` takes the second step in a worker process.
"""
