"""From values to a Schedule: fusion, shader writing and storage. It needs no GL."""
