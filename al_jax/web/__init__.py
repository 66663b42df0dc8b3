"""The labelling page: a server that only stores and looks up, and a process that learns."""
