"""Stand-ins that speak the APIs of Anthropic, Bedrock and Gemini, for their real clients.

    with Anthropic() as provider:                       # or Bedrock(), Gemini()
        app = serve(**provider.settings())              # the key is in the environment secret
        provider.script(provider.error("overloaded"), provider.midway("overloaded"), "Hello.")

Replies are scripted as in `tests.support.model`, with the same default rule. Every reply carries signed reasoning.
Each answers 400 to what its service is documented to refuse, and `refusals` lists the reasons.
"""
