"""Algorithm code shared by both backends: options, parameter layout, acting, batch preparation."""
