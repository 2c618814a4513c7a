"""Options, presets, config files and schedules, and the plan that they resolve to."""
