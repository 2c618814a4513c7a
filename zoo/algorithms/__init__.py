"""Per algorithm, once for both backends: options, parameter layout, acting, batch preparation."""
