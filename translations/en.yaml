configuration:
  engine:
    name: Engine
    description: >-
      "auto" leaves the choice to the add-on's page. Unless you change it there, that is the GPU
      server if you have one, then VibeVoice, then Piper. "gpu,piper" uses the GPU server, with Piper
      while that is off, and never downloads VibeVoice here.
  gpu_server:
    name: GPU server
    description: >-
      The address of your GPU box, another machine that runs wyoming-vibevoice, such as 192.168.1.20. Add
      the port, as in 192.168.1.20:10300, if it is not 10200. For Voicebox or a server with OpenAI's
      speech API, give its http:// address. To name one of its models, add # and the model's name, as
      in http://192.168.1.20:8880#kokoro. This replaces the page's remote engines.
  voice:
    name: Default voice
    description: >-
      For requests that name none, such as en-Emma_woman. Leave it empty to choose on the page, where
      you can hear each voice.
  threads:
    name: CPU threads
    description: >-
      Lower it to leave cores to Home Assistant. Leave it empty for one thread a core, up to 8.
  japanese:
    name: Japanese for Piper
    description: >-
      Installs what Piper needs to read Japanese, which takes 350 MB of disk space. VibeVoice's
      Japanese voices work without it, but then have no fallback.
  token:
    name: API token
    description: >-
      A password of at least 16 characters, without spaces, that lets other programs such as Open
      WebUI use the API. Publish port 8099 under Network too. Whoever has the token can do all that
      the add-on's page can. Leave it empty to keep the API closed.
  allow_clients:
    name: Wyoming clients allowed
    description: >-
      The addresses or networks that may use the Wyoming port, with commas between them, such as
      192.168.1.30, 192.168.2.0/24. Home Assistant is always allowed. If it is empty, everyone is.
  debug:
    name: Debug log
    description: Logs more, including everything that is spoken.
network:
  10200/tcp: >-
    Wyoming, for clients on other machines. Home Assistant does not need it, and it has no password.
  8099/tcp: >-
    The API and the page, for programs such as Open WebUI. It works only with an API token.
