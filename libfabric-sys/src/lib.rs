//! libfabric types and a run-time loader.
