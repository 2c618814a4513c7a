"""The computer that a run is on: its cores, memory, processes, signals, files and terminal."""
