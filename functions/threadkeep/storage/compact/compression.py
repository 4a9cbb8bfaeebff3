"""zstd, given bytes that the reader has too and that the data is likely to repeat."""

import zstandard

_FORMAT = zstandard.FORMAT_ZSTD1_MAGICLESS
_LARGE = 1 << 18
# The largest window that a reader accepts by default.
_MOST_WINDOW_BITS, _MOST_TABLE_BITS = 27, 23

# What most checkpoints and messages repeat. It is part of the stored format, and must never change.
_USUAL = (
    b"\xbclangchain_core.messages.tool\xabToolMessage\xa4type\xa4tool\xactool_call_id\xa8artifact\xc0"
    b"\xa6status\xa7success\xaflanggraph.types\xa4Send\xae__pregel_tasks\xad__no_writes__\xa4null"
    b"\xaatool_calls\x91\x84\xa4name\xa4args\xa2id\xa4type\xa9tool_call\xabstop_reason\xa8end_turn"
    b"\x91\x83\xa4role\xa4user\xa7content\x94\xbdlangchain_core.messages.human\xacHumanMessage\x86\xa7content"
    b"\xb1additional_kwargs\x80\xb1response_metadata\x80\xa4type\xa5human\xa4name\xc0\xa2id\xd9$"
    b"\x94\xbalangchain_core.messages.ai\xa9AIMessage\x89\xa7content\xb1additional_kwargs\x81\xa7refusal\xc0"
    b"\xb1response_metadata\x88\xabtoken_usage\x85\xb1completion_tokens\xadprompt_tokens\xactotal_tokens"
    b"\xb9completion_tokens_details\xc0\xb5prompt_tokens_details\xc0\xb0reasoning_tokens\xadcached_tokens"
    b"\xaemodel_provider\xa6openai\xaamodel_name\xb2system_fingerprint\xc0\xa2id\xd9)chatcmpl-"
    b"\xadfinish_reason\xa4stop\xa8logprobs\xc0\xb8normalized_finish_reason\xa4stop\xa4type\xa2ai\xa4name\xc0"
    b"\xa2id\xd9.lc_run--\xaatool_calls\x90\xb2invalid_tool_calls\x90\xaeusage_metadata\x85\xacinput_tokens"
    b"\xadoutput_tokens\xactotal_tokens\xb3input_token_details\x80\xb4output_token_details\x80"
    b"\xb3model_validate_json\xa8messages\xa7msgpack\xb9~__pregel_pull, __start__\xb5~__pregel_pull, model"
    b'{"v":4,"channel_values":{"branch:to:model":null},"channel_versions":{"__start__":'
    b'"00000000000000000000000000000001.0.","messages":"00000000000000000000000000000002.0."},'
    b'"versions_seen":{"__input__":{},"__start__":{"__start__":"","tools":{"branch:to:tools":""}},'
    b'"updated_channels":["branch:to:model","messages"]}'
)


def compress(data: bytes, context: bytes) -> bytes:
    size = len(data) + len(context) + len(_USUAL)
    # By default zstd forgets what lies more than a megabyte or two back.
    bits = size.bit_length()
    reach = {"window_log": min(bits, _MOST_WINDOW_BITS), "hash_log": min(bits - 1, _MOST_TABLE_BITS)}
    parameters = zstandard.ZstdCompressionParameters.from_level(
        4,
        source_size=len(data),
        dict_size=size - len(data),
        format=_FORMAT,
        write_checksum=True,
        **(reach if size > _LARGE else {}),
    )
    return zstandard.ZstdCompressor(dict_data=_dictionary(context), compression_params=parameters).compress(
        data
    )


def decompress(frame: bytes, context: bytes) -> bytes:
    """Raises `ValueError` if the frame is damaged, or was made with another context."""
    reader = zstandard.ZstdDecompressor(_dictionary(context), format=_FORMAT).decompressobj()
    try:
        data = reader.decompress(frame)
    except zstandard.ZstdError as error:
        raise ValueError(str(error)) from None
    if not reader.eof:
        raise ValueError("the frame is cut short")
    return data


def _dictionary(context: bytes) -> zstandard.ZstdCompressionDict:
    return zstandard.ZstdCompressionDict(_USUAL + context, zstandard.DICT_TYPE_RAWCONTENT)
