"""The functions behind `import nodeward`. Each module pays only for the libraries that it needs."""
