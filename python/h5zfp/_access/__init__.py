"""Reading and writing datasets through the library, and what their headers and stored chunks say."""
