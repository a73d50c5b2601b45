"""The cudapool command. main.py is the way in; each subcommand has a module of its own."""
