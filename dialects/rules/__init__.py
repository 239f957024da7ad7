"""What the verifier requires of a module beyond each op by itself."""
