"""The runtime `microvm`: init as process 1 of a Linux of its own, under QEMU."""
