"""The built-in plugins. They import only what an outside plugin may."""
