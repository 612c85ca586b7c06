"""import-linter holds the layers, and circles between siblings. This finds any other circle."""

from graphlib import TopologicalSorter

import grimp


def test_no_module_imports_itself_by_any_path():
    graph = grimp.build_graph("rig", cache_dir=None)
    imports = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
    assert "rig.drivers.uvc" in TopologicalSorter(imports).static_order()
