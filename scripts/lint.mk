# The parts of `make lint` that guard the structure and the released interface.

.PHONY: lint-imports lint-interface lint-python
lint: lint-imports lint-interface lint-python

lint-imports:
	scripts/check_imports.py

# The `mpi` feature is a part of the interface, and needs an MPI library.
lint-interface: packages
	CARGO='$(CARGO)' scripts/check_interface.py

lint-python:
	ruff check --no-cache --line-length 100 scripts benches/compare
	ruff format --no-cache --line-length 100 --check scripts benches/compare
	mypy --strict --cache-dir /dev/null scripts benches/compare
