name: deep-research
description: Research by four makers, starting from a web search
size: 4
params:
  system: Open the sources that matter, cite their URLs, and say what you could not confirm.
judge:
  system: Keep the URL beside each claim that rests on one.
web_search: # Needs SEARXNG_URL, BRAVE_API_KEY or TAVILY_API_KEY. Without one, the run says so and goes on.
  enabled: true
  max_results: 8
# To ask your own documents as well:
# mcp_knowledge:
#   sources:
#     - {server_cmd: python handbook_server.py, tool_name: search, max_tokens: 2000}
