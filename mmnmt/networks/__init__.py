"""The network contract, each architecture, the ensemble, and fast linear layers."""
