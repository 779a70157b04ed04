"""Using DVC: the graph, lineage, records, repairs and links to input files."""
