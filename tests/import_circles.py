"""A contract for `lint-imports`: no module imports itself by way of others.

Imports inside functions count, and those under `TYPE_CHECKING`, which never run, don't. The
built-in `acyclic_siblings` would miss a circle through a package's `__init__.py`.
"""

from graphlib import CycleError, TopologicalSorter

import grimp
from importlinter import Contract, ContractCheck, output


class NoCircles(Contract):
    def check(self, graph, verbose):
        graph = grimp.build_graph("rlyard", exclude_type_checking_imports=True, cache_dir=None)
        imports = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
        try:
            TopologicalSorter(imports).prepare()
        except CycleError as error:
            return ContractCheck(kept=False, metadata={"circle": error.args[1][::-1]})
        return ContractCheck(kept=True)

    def render_broken_contract(self, check):
        output.print_error(" -> ".join(check.metadata["circle"]))
