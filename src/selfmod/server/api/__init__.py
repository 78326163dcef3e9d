"""The routes under `/api`, one router in each file."""
