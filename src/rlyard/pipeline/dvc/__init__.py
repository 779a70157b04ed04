"""Using DVC: the graph, staleness, running a stage, lineage, repairs and links to inputs."""
