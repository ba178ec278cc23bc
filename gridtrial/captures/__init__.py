"""Real captures in: from a pcap or pcapng file to tables."""
