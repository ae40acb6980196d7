"""An accelerator that computes on the CPU, refuses what CUDA or MPS would, and counts what it is asked for.

It does not model autocast, cuDNN, several devices or time, and code that asks for a device's type by name
takes neither its `cpu` nor its `cuda` branch.

    cd tests && python -m simulated.counts     prints the table of launches and synchronisations
"""
