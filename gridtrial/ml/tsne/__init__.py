"""t-SNE maps of cyber, physical and fused features, and the estimate of state that is read off one."""
