// Generated from ucp/api/ucp.h by `npm run codegen`. Do not edit.
import type { Table } from '@tutti/native-runtime';
import type * as types from './types.js';

export const table: Table = {
  title: 'UCX',
  loadsWith: ['UCX_MEM_EVENTS', 'n'],
  status: { type: 'ucs_status_t', successes: [0, 1], text: 'ucs_status_string' },
  enums: {
    ucp_atomic_op_t: {
      '0': 'UCP_ATOMIC_OP_ADD',
      '1': 'UCP_ATOMIC_OP_SWAP',
      '2': 'UCP_ATOMIC_OP_CSWAP',
      '3': 'UCP_ATOMIC_OP_AND',
      '4': 'UCP_ATOMIC_OP_OR',
      '5': 'UCP_ATOMIC_OP_XOR',
    },
    ucp_err_handling_mode_t: {
      '0': 'UCP_ERR_HANDLING_MODE_NONE',
      '1': 'UCP_ERR_HANDLING_MODE_PEER',
      '2': 'UCP_ERR_HANDLING_MODE_FAILOVER',
    },
    ucp_mem_advice_t: { '0': 'UCP_MADV_NORMAL', '1': 'UCP_MADV_WILLNEED' },
    ucs_memory_type_t: {
      '0': 'UCS_MEMORY_TYPE_HOST',
      '1': 'UCS_MEMORY_TYPE_CUDA',
      '2': 'UCS_MEMORY_TYPE_CUDA_MANAGED',
      '3': 'UCS_MEMORY_TYPE_ROCM',
      '4': 'UCS_MEMORY_TYPE_ROCM_MANAGED',
      '5': 'UCS_MEMORY_TYPE_RDMA',
      '6': 'UCS_MEMORY_TYPE_ZE_HOST',
      '7': 'UCS_MEMORY_TYPE_ZE_DEVICE',
      '8': 'UCS_MEMORY_TYPE_ZE_MANAGED',
      '9': 'UCS_MEMORY_TYPE_GAUDI',
      '10': 'UCS_MEMORY_TYPE_LAST',
    },
    ucs_status_t: {
      '0': 'UCS_OK',
      '1': 'UCS_INPROGRESS',
      '-100': 'UCS_ERR_LAST',
      '-89': 'UCS_ERR_LAST_ENDPOINT_FAILURE',
      '-80': 'UCS_ERR_ENDPOINT_TIMEOUT',
      '-60': 'UCS_ERR_FIRST_ENDPOINT_FAILURE',
      '-59': 'UCS_ERR_LAST_LINK_FAILURE',
      '-40': 'UCS_ERR_FIRST_LINK_FAILURE',
      '-25': 'UCS_ERR_CONNECTION_RESET',
      '-24': 'UCS_ERR_NOT_CONNECTED',
      '-23': 'UCS_ERR_REJECTED',
      '-22': 'UCS_ERR_UNSUPPORTED',
      '-21': 'UCS_ERR_EXCEEDS_LIMIT',
      '-20': 'UCS_ERR_TIMED_OUT',
      '-19': 'UCS_ERR_OUT_OF_RANGE',
      '-18': 'UCS_ERR_ALREADY_EXISTS',
      '-17': 'UCS_ERR_SHMEM_SEGMENT',
      '-16': 'UCS_ERR_CANCELED',
      '-15': 'UCS_ERR_BUSY',
      '-14': 'UCS_ERR_NO_DEVICE',
      '-13': 'UCS_ERR_SOME_CONNECTS_FAILED',
      '-12': 'UCS_ERR_NO_ELEM',
      '-11': 'UCS_ERR_BUFFER_TOO_SMALL',
      '-10': 'UCS_ERR_NO_PROGRESS',
      '-9': 'UCS_ERR_MESSAGE_TRUNCATED',
      '-8': 'UCS_ERR_NOT_IMPLEMENTED',
      '-7': 'UCS_ERR_INVALID_ADDR',
      '-6': 'UCS_ERR_UNREACHABLE',
      '-5': 'UCS_ERR_INVALID_PARAM',
      '-4': 'UCS_ERR_NO_MEMORY',
      '-3': 'UCS_ERR_IO_ERROR',
      '-2': 'UCS_ERR_NO_RESOURCE',
      '-1': 'UCS_ERR_NO_MESSAGE',
    },
    ucs_thread_mode_t: {
      '0': 'UCS_THREAD_MODE_SINGLE',
      '1': 'UCS_THREAD_MODE_SERIALIZED',
      '2': 'UCS_THREAD_MODE_MULTI',
    },
  },
  handles: {
    ucp_address_t: { parent: 'ucp_worker_h' },
    ucp_am_data: { parent: 'ucp_worker_h', endsWithParent: true },
    ucp_config_t: {},
    ucp_conn_request_h: { parent: 'ucp_listener_h', endsWithParent: true },
    ucp_context_h: { atExit: 'ucp_cleanup' },
    ucp_ep_h: { parent: 'ucp_worker_h', endsWithParent: true },
    ucp_listener_h: { parent: 'ucp_worker_h' },
    ucp_mem_h: { parent: 'ucp_context_h', holdsBuffers: true },
    ucp_memh_buffer: {},
    ucp_memory: { parent: 'ucp_mem_h', endsWithParent: true },
    ucp_request: {
      parent: 'ucp_worker_h',
      endsWithParent: true,
      holdsBuffers: true,
      pendingWhile: ['ucp_request_check_status', 1],
    },
    ucp_rkey_buffer: {},
    ucp_rkey_h: { parent: 'ucp_ep_h', atExit: 'ucp_rkey_destroy' },
    ucp_stream_data: { parent: 'ucp_ep_h' },
    ucp_tag_message_h: { parent: 'ucp_worker_h', endsWithParent: true },
    ucp_worker_h: { parent: 'ucp_context_h', atExit: 'ucp_worker_destroy' },
  },
  records: {
    ucp_lib_attr_t: {
      size: 16,
      mask: { name: 'field_mask', flags: 0 },
      fields: [
        { name: 'field_mask', shape: { kind: 'number', type: 'u64' }, offset: 0 },
        {
          name: 'max_thread_level',
          shape: { kind: 'enum', type: 'u32', name: 'ucs_thread_mode_t' },
          offset: 8,
          bit: 1,
        },
      ],
    },
    ucp_params_t: {
      size: 88,
      mask: { name: 'field_mask', flags: 0 },
      fields: [
        { name: 'field_mask', shape: { kind: 'number', type: 'u64' }, offset: 0 },
        { name: 'features', shape: { kind: 'number', type: 'u64' }, offset: 8, bit: 1 },
        { name: 'tag_sender_mask', shape: { kind: 'number', type: 'u64' }, offset: 40, bit: 16 },
        { name: 'mt_workers_shared', shape: { kind: 'number', type: 'i32' }, offset: 48, bit: 32 },
        { name: 'estimated_num_eps', shape: { kind: 'number', type: 'u64' }, offset: 56, bit: 64 },
        { name: 'estimated_num_ppn', shape: { kind: 'number', type: 'u64' }, offset: 64, bit: 128 },
        { name: 'name', shape: { kind: 'string' }, offset: 72, bit: 256 },
        { name: 'node_local_id', shape: { kind: 'number', type: 'u64' }, offset: 80, bit: 512 },
      ],
    },
    ucp_context_attr_t: {
      size: 72,
      mask: { name: 'field_mask', flags: 0 },
      fields: [
        { name: 'field_mask', shape: { kind: 'number', type: 'u64' }, offset: 0 },
        { name: 'request_size', shape: { kind: 'number', type: 'u64' }, offset: 8, bit: 1 },
        { name: 'thread_mode', shape: { kind: 'enum', type: 'u32', name: 'ucs_thread_mode_t' }, offset: 16, bit: 2 },
        { name: 'memory_types', shape: { kind: 'number', type: 'u64' }, offset: 24, bit: 4 },
        { name: 'name', shape: { kind: 'text', length: 32 }, offset: 32, bit: 8 },
        { name: 'device_counter_size', shape: { kind: 'number', type: 'u64' }, offset: 64, bit: 16 },
      ],
    },
    ucp_rkey_compare_params_t: {
      size: 8,
      mask: { name: 'field_mask', flags: 0 },
      fields: [{ name: 'field_mask', shape: { kind: 'number', type: 'u64' }, offset: 0 }],
    },
    ucp_worker_params_t: {
      size: 200,
      mask: { name: 'field_mask', flags: 0 },
      fields: [
        { name: 'field_mask', shape: { kind: 'number', type: 'u64' }, offset: 0 },
        { name: 'thread_mode', shape: { kind: 'enum', type: 'u32', name: 'ucs_thread_mode_t' }, offset: 8, bit: 1 },
        { name: 'cpu_mask', shape: { kind: 'record', name: 'ucs_cpu_set_t' }, offset: 16, bit: 2 },
        { name: 'events', shape: { kind: 'number', type: 'u32' }, offset: 144, bit: 4 },
        { name: 'user_data', shape: { kind: 'number', type: 'u64' }, offset: 152, bit: 8 },
        { name: 'event_fd', shape: { kind: 'number', type: 'i32' }, offset: 160, bit: 16 },
        { name: 'flags', shape: { kind: 'number', type: 'u64' }, offset: 168, bit: 32 },
        { name: 'name', shape: { kind: 'string' }, offset: 176, bit: 64 },
        { name: 'am_alignment', shape: { kind: 'number', type: 'u64' }, offset: 184, bit: 128 },
        { name: 'client_id', shape: { kind: 'number', type: 'u64' }, offset: 192, bit: 256 },
      ],
    },
    ucs_cpu_set_t: {
      size: 128,
      fields: [
        { name: 'ucs_bits', shape: { kind: 'array', of: { kind: 'number', type: 'u64' }, length: 16 }, offset: 0 },
      ],
    },
    ucp_worker_attr_t: {
      size: 80,
      mask: { name: 'field_mask', flags: 0 },
      fields: [
        { name: 'field_mask', shape: { kind: 'number', type: 'u64' }, offset: 0 },
        { name: 'thread_mode', shape: { kind: 'enum', type: 'u32', name: 'ucs_thread_mode_t' }, offset: 8, bit: 1 },
        { name: 'address_flags', shape: { kind: 'number', type: 'u32' }, offset: 12, bit: 4 },
        {
          name: 'address',
          shape: {
            kind: 'handle',
            name: 'ucp_address_t',
            bytes: ({ address_length }: { address_length: number | bigint }) => address_length,
          },
          offset: 16,
          bit: 2,
        },
        { name: 'address_length', shape: { kind: 'number', type: 'u64' }, offset: 24, bit: 2 },
        { name: 'max_am_header', shape: { kind: 'number', type: 'u64' }, offset: 32, bit: 8 },
        { name: 'name', shape: { kind: 'text', length: 32 }, offset: 40, bit: 16 },
        { name: 'max_debug_string', shape: { kind: 'number', type: 'u64' }, offset: 72, bit: 32 },
      ],
    },
    ucp_worker_address_attr_t: {
      size: 16,
      mask: { name: 'field_mask', flags: 0 },
      fields: [
        { name: 'field_mask', shape: { kind: 'number', type: 'u64' }, offset: 0 },
        { name: 'worker_uid', shape: { kind: 'number', type: 'u64' }, offset: 8, bit: 1 },
      ],
    },
    ucp_stream_poll_ep_t: {
      size: 40,
      fields: [
        { name: 'ep', shape: { kind: 'handle', name: 'ucp_ep_h' }, offset: 0 },
        { name: 'user_data', shape: { kind: 'number', type: 'u64' }, offset: 8 },
        { name: 'flags', shape: { kind: 'number', type: 'u32' }, offset: 16 },
      ],
    },
    ucp_listener_params_t: {
      size: 56,
      mask: { name: 'field_mask', flags: 0 },
      fields: [
        { name: 'field_mask', shape: { kind: 'number', type: 'u64' }, offset: 0 },
        { name: 'sockaddr', shape: { kind: 'record', name: 'ucs_sock_addr_t' }, offset: 8, bit: 1 },
        {
          name: 'accept_handler',
          shape: { kind: 'record', name: 'ucp_listener_accept_handler_t' },
          offset: 24,
          bit: 2,
        },
        { name: 'conn_handler', shape: { kind: 'record', name: 'ucp_listener_conn_handler_t' }, offset: 40, bit: 4 },
      ],
    },
    ucs_sock_addr_t: {
      size: 16,
      fields: [
        {
          name: 'addr',
          shape: { kind: 'buffer', bytes: ({ addrlen }: { addrlen: number }) => Math.max(Number(addrlen), 16) },
          offset: 0,
        },
        { name: 'addrlen', shape: { kind: 'number', type: 'u32' }, offset: 8 },
      ],
    },
    ucp_listener_accept_handler_t: {
      size: 16,
      fields: [
        { name: 'cb', shape: { kind: 'callback', name: 'ucp_listener_accept_callback_t' }, offset: 0 },
        { name: 'arg', shape: { kind: 'number', type: 'u64' }, role: 'context', offset: 8 },
      ],
    },
    ucp_listener_conn_handler_t: {
      size: 16,
      fields: [
        { name: 'cb', shape: { kind: 'callback', name: 'ucp_listener_conn_callback_t' }, offset: 0 },
        { name: 'arg', shape: { kind: 'number', type: 'u64' }, role: 'context', offset: 8 },
      ],
    },
    ucp_listener_attr_t: {
      size: 136,
      mask: { name: 'field_mask', flags: 0 },
      fields: [
        { name: 'field_mask', shape: { kind: 'number', type: 'u64' }, offset: 0 },
        { name: 'sockaddr', shape: { kind: 'record', name: 'sockaddr_storage' }, offset: 8, bit: 1 },
      ],
    },
    sockaddr_storage: { size: 128, fields: [{ name: 'ss_family', shape: { kind: 'number', type: 'u16' }, offset: 0 }] },
    ucp_conn_request_attr_t: {
      size: 144,
      mask: { name: 'field_mask', flags: 0 },
      fields: [
        { name: 'field_mask', shape: { kind: 'number', type: 'u64' }, offset: 0 },
        { name: 'client_address', shape: { kind: 'record', name: 'sockaddr_storage' }, offset: 8, bit: 1 },
        { name: 'client_id', shape: { kind: 'number', type: 'u64' }, offset: 136, bit: 2 },
      ],
    },
    ucp_request_attr_t: {
      size: 32,
      mask: { name: 'field_mask', flags: 0 },
      fields: [
        { name: 'field_mask', shape: { kind: 'number', type: 'u64' }, offset: 0 },
        { name: 'status', shape: { kind: 'enum', type: 'i8', name: 'ucs_status_t' }, offset: 24, bit: 4 },
        { name: 'mem_type', shape: { kind: 'enum', type: 'u32', name: 'ucs_memory_type_t' }, offset: 28, bit: 8 },
      ],
    },
    ucp_ep_params_t: {
      size: 104,
      mask: { name: 'field_mask', flags: 0 },
      fields: [
        { name: 'field_mask', shape: { kind: 'number', type: 'u64' }, offset: 0 },
        { name: 'address', shape: { kind: 'buffer', bytes: () => 8 }, offset: 8, bit: 1 },
        { name: 'err_mode', shape: { kind: 'enum', type: 'u32', name: 'ucp_err_handling_mode_t' }, offset: 16, bit: 2 },
        { name: 'err_handler', shape: { kind: 'record', name: 'ucp_err_handler_t' }, offset: 24, bit: 4 },
        { name: 'user_data', shape: { kind: 'number', type: 'u64' }, offset: 40, bit: 8 },
        { name: 'flags', shape: { kind: 'number', type: 'u32' }, offset: 48, bit: 32 },
        { name: 'sockaddr', shape: { kind: 'record', name: 'ucs_sock_addr_t' }, offset: 56, bit: 16 },
        {
          name: 'conn_request',
          shape: { kind: 'handle', name: 'ucp_conn_request_h', releases: true },
          offset: 72,
          bit: 64,
        },
        { name: 'name', shape: { kind: 'string' }, offset: 80, bit: 128 },
        { name: 'local_sockaddr', shape: { kind: 'record', name: 'ucs_sock_addr_t' }, offset: 88, bit: 256 },
      ],
    },
    ucp_err_handler_t: {
      size: 16,
      fields: [
        { name: 'cb', shape: { kind: 'callback', name: 'ucp_err_handler_cb_t' }, offset: 0 },
        { name: 'arg', shape: { kind: 'number', type: 'u64' }, role: 'context', offset: 8 },
      ],
    },
    ucp_request_param_t: {
      size: 96,
      mask: { name: 'op_attr_mask', flags: 983040 },
      fields: [
        { name: 'op_attr_mask', shape: { kind: 'number', type: 'u32' }, offset: 0 },
        { name: 'flags', shape: { kind: 'number', type: 'u32' }, offset: 4, bit: 16 },
        { name: 'cb', shape: { kind: 'record', name: 'ucp_request_param_t_cb' }, offset: 16, bit: 2 },
        { name: 'datatype', shape: { kind: 'number', type: 'u64', shift: 3 }, offset: 24, bit: 8 },
        { name: 'user_data', shape: { kind: 'number', type: 'u64' }, role: 'context', offset: 32, bit: 4 },
        {
          name: 'reply_buffer',
          shape: { kind: 'buffer', bytes: ({ datatype }: { datatype: number | bigint }) => datatype ?? 8 },
          offset: 40,
          bit: 32,
        },
        { name: 'memory_type', shape: { kind: 'enum', type: 'u32', name: 'ucs_memory_type_t' }, offset: 48, bit: 64 },
        { name: 'memh', shape: { kind: 'handle', name: 'ucp_mem_h' }, offset: 64, bit: 256 },
      ],
    },
    ucp_request_param_t_cb: {
      size: 8,
      union: true,
      fields: [
        { name: 'send', shape: { kind: 'callback', name: 'ucp_send_nbx_callback_t' }, offset: 0 },
        { name: 'recv', shape: { kind: 'callback', name: 'ucp_tag_recv_nbx_callback_t' }, offset: 0 },
        { name: 'recv_stream', shape: { kind: 'callback', name: 'ucp_stream_recv_nbx_callback_t' }, offset: 0 },
        { name: 'recv_am', shape: { kind: 'callback', name: 'ucp_am_recv_data_nbx_callback_t' }, offset: 0 },
      ],
    },
    ucp_tag_recv_info: {
      size: 16,
      fields: [
        { name: 'sender_tag', shape: { kind: 'number', type: 'u64' }, offset: 0 },
        { name: 'length', shape: { kind: 'number', type: 'u64' }, offset: 8 },
      ],
    },
    ucp_ep_evaluate_perf_param_t: {
      size: 16,
      mask: { name: 'field_mask', flags: 0 },
      fields: [
        { name: 'field_mask', shape: { kind: 'number', type: 'u64' }, offset: 0 },
        { name: 'message_size', shape: { kind: 'number', type: 'u64' }, offset: 8, bit: 1 },
      ],
    },
    ucp_ep_evaluate_perf_attr_t: {
      size: 16,
      mask: { name: 'field_mask', flags: 0 },
      fields: [
        { name: 'field_mask', shape: { kind: 'number', type: 'u64' }, offset: 0 },
        { name: 'estimated_time', shape: { kind: 'number', type: 'f64' }, offset: 8, bit: 1 },
      ],
    },
    ucp_mem_map_params_t: {
      size: 48,
      mask: { name: 'field_mask', flags: 0 },
      fields: [
        { name: 'field_mask', shape: { kind: 'number', type: 'u64' }, offset: 0 },
        {
          name: 'address',
          shape: { kind: 'buffer', bytes: ({ length }: { length: number | bigint }) => length },
          offset: 8,
          bit: 1,
        },
        { name: 'length', shape: { kind: 'number', type: 'u64' }, offset: 16, bit: 2 },
        { name: 'flags', shape: { kind: 'number', type: 'u32' }, offset: 24, bit: 4 },
        { name: 'prot', shape: { kind: 'number', type: 'u32' }, offset: 28, bit: 8 },
        { name: 'memory_type', shape: { kind: 'enum', type: 'u32', name: 'ucs_memory_type_t' }, offset: 32, bit: 16 },
      ],
    },
    ucp_mem_attr_t: {
      size: 32,
      mask: { name: 'field_mask', flags: 0 },
      fields: [
        { name: 'field_mask', shape: { kind: 'number', type: 'u64' }, offset: 0 },
        {
          name: 'address',
          shape: { kind: 'handle', name: 'ucp_memory', bytes: ({ length }: { length: number | bigint }) => length },
          offset: 8,
          bit: 1,
        },
        { name: 'length', shape: { kind: 'number', type: 'u64' }, offset: 16, bit: 2 },
        { name: 'mem_type', shape: { kind: 'enum', type: 'u32', name: 'ucs_memory_type_t' }, offset: 24, bit: 4 },
      ],
    },
    ucp_mem_advise_params_t: {
      size: 32,
      mask: { name: 'field_mask', flags: 0 },
      fields: [
        { name: 'field_mask', shape: { kind: 'number', type: 'u64' }, offset: 0 },
        {
          name: 'address',
          shape: { kind: 'buffer', bytes: ({ length }: { length: number | bigint }) => length },
          offset: 8,
          bit: 1,
        },
        { name: 'length', shape: { kind: 'number', type: 'u64' }, offset: 16, bit: 2 },
        { name: 'advice', shape: { kind: 'enum', type: 'u32', name: 'ucp_mem_advice_t' }, offset: 24, bit: 4 },
      ],
    },
    ucp_memh_pack_params_t: {
      size: 16,
      mask: { name: 'field_mask', flags: 0 },
      fields: [
        { name: 'field_mask', shape: { kind: 'number', type: 'u64' }, offset: 0 },
        { name: 'flags', shape: { kind: 'number', type: 'u64' }, offset: 8, bit: 1 },
      ],
    },
    ucp_memh_buffer_release_params_t: {
      size: 8,
      mask: { name: 'field_mask', flags: 0 },
      fields: [{ name: 'field_mask', shape: { kind: 'number', type: 'u64' }, offset: 0 }],
    },
    ucp_am_handler_param_t: {
      size: 32,
      mask: { name: 'field_mask', flags: 0 },
      fields: [
        { name: 'field_mask', shape: { kind: 'number', type: 'u64' }, offset: 0 },
        { name: 'id', shape: { kind: 'number', type: 'u32' }, offset: 8, bit: 1 },
        { name: 'flags', shape: { kind: 'number', type: 'u32' }, offset: 12, bit: 2 },
        { name: 'cb', shape: { kind: 'callback', name: 'ucp_am_recv_callback_t' }, offset: 16, bit: 4 },
        { name: 'arg', shape: { kind: 'number', type: 'u64' }, role: 'context', offset: 24, bit: 8 },
      ],
    },
    ucp_am_recv_param: {
      size: 16,
      fields: [
        { name: 'recv_attr', shape: { kind: 'number', type: 'u64' }, offset: 0 },
        { name: 'reply_ep', shape: { kind: 'handle', name: 'ucp_ep_h' }, offset: 8 },
      ],
    },
    ucp_datatype_attr_t: {
      size: 32,
      mask: { name: 'field_mask', flags: 0 },
      fields: [
        { name: 'field_mask', shape: { kind: 'number', type: 'u64' }, offset: 0 },
        { name: 'packed_size', shape: { kind: 'number', type: 'u64' }, offset: 8, bit: 1 },
        { name: 'count', shape: { kind: 'number', type: 'u64' }, offset: 24, bit: 4 },
      ],
    },
    ucp_ep_attr_t: {
      size: 328,
      mask: { name: 'field_mask', flags: 0 },
      fields: [
        { name: 'field_mask', shape: { kind: 'number', type: 'u64' }, offset: 0 },
        { name: 'name', shape: { kind: 'text', length: 32 }, offset: 8, bit: 1 },
        { name: 'local_sockaddr', shape: { kind: 'record', name: 'sockaddr_storage' }, offset: 40, bit: 2 },
        { name: 'remote_sockaddr', shape: { kind: 'record', name: 'sockaddr_storage' }, offset: 168, bit: 4 },
        { name: 'transports', shape: { kind: 'record', name: 'ucp_transports_t' }, offset: 296, bit: 8 },
        { name: 'user_data', shape: { kind: 'number', type: 'u64' }, offset: 320, bit: 16 },
      ],
    },
    ucp_transports_t: {
      size: 24,
      fields: [
        {
          name: 'entries',
          shape: {
            kind: 'list',
            of: { kind: 'record', name: 'ucp_transport_entry_t' },
            count: ({ num_entries }: { num_entries: number }) => num_entries,
          },
          offset: 0,
        },
        { name: 'num_entries', shape: { kind: 'number', type: 'u32' }, role: 'length', lists: ['entries'], offset: 8 },
        { name: 'entry_size', shape: { kind: 'number', type: 'u64' }, role: 'fixed', value: 16, offset: 16 },
      ],
    },
    ucp_transport_entry_t: {
      size: 16,
      fields: [
        { name: 'transport_name', shape: { kind: 'string' }, offset: 0 },
        { name: 'device_name', shape: { kind: 'string' }, offset: 8 },
      ],
    },
  },
  callbacks: {
    ucp_listener_accept_callback_t: {
      params: [{ name: 'ep', shape: { kind: 'handle', name: 'ucp_ep_h', fresh: true } }],
    },
    ucp_listener_conn_callback_t: {
      params: [{ name: 'conn_request', shape: { kind: 'handle', name: 'ucp_conn_request_h', fresh: true } }],
    },
    ucp_err_handler_cb_t: {
      params: [
        { name: 'ep', shape: { kind: 'handle', name: 'ucp_ep_h' } },
        { name: 'status', shape: { kind: 'enum', type: 'i8', name: 'ucs_status_t' } },
      ],
    },
    ucp_send_nbx_callback_t: {
      params: [
        { name: 'request', shape: { kind: 'handle', name: 'ucp_request' } },
        { name: 'status', shape: { kind: 'enum', type: 'i8', name: 'ucs_status_t' } },
      ],
      once: true,
    },
    ucp_tag_recv_nbx_callback_t: {
      params: [
        { name: 'request', shape: { kind: 'handle', name: 'ucp_request' } },
        { name: 'status', shape: { kind: 'enum', type: 'i8', name: 'ucs_status_t' } },
        { name: 'tag_info', shape: { kind: 'pointer', to: { kind: 'record', name: 'ucp_tag_recv_info' } } },
      ],
      once: true,
    },
    ucp_stream_recv_nbx_callback_t: {
      params: [
        { name: 'request', shape: { kind: 'handle', name: 'ucp_request' } },
        { name: 'status', shape: { kind: 'enum', type: 'i8', name: 'ucs_status_t' } },
        { name: 'length', shape: { kind: 'number', type: 'u64' } },
      ],
      once: true,
    },
    ucp_am_recv_data_nbx_callback_t: {
      params: [
        { name: 'request', shape: { kind: 'handle', name: 'ucp_request' } },
        { name: 'status', shape: { kind: 'enum', type: 'i8', name: 'ucs_status_t' } },
        { name: 'length', shape: { kind: 'number', type: 'u64' } },
      ],
      once: true,
    },
    ucp_am_recv_callback_t: {
      params: [
        {
          name: 'header',
          shape: { kind: 'buffer', bytes: ({ header_length }: { header_length: number | bigint }) => header_length },
        },
        { name: 'header_length', shape: { kind: 'number', type: 'u64' } },
        {
          name: 'data',
          shape: { kind: 'buffer', bytes: ({ length }: { length: number | bigint }) => length, kept: 'ucp_am_data' },
        },
        { name: 'length', shape: { kind: 'number', type: 'u64' } },
        { name: 'param', shape: { kind: 'pointer', to: { kind: 'record', name: 'ucp_am_recv_param' } } },
      ],
    },
  },
  functions: {
    ucs_status_string: {
      symbol: 'ucs_status_string',
      params: [{ name: 'status', shape: { kind: 'enum', type: 'i8', name: 'ucs_status_t' } }],
      result: { kind: 'value', shape: { kind: 'string' } },
    },
    ucp_rkey_pack: {
      symbol: 'ucp_rkey_pack',
      params: [
        { name: 'context', shape: { kind: 'handle', name: 'ucp_context_h' } },
        { name: 'memh', shape: { kind: 'handle', name: 'ucp_mem_h' } },
        {
          name: 'rkey_buffer_p',
          shape: {
            kind: 'handle',
            name: 'ucp_rkey_buffer',
            bytes: ({ size_p }: { size_p: number | bigint }) => size_p,
          },
          role: 'out',
        },
        { name: 'size_p', shape: { kind: 'number', type: 'u64' }, role: 'out' },
      ],
      result: { kind: 'status' },
    },
    ucp_rkey_buffer_release: {
      symbol: 'ucp_rkey_buffer_release',
      params: [{ name: 'rkey_buffer', shape: { kind: 'handle', name: 'ucp_rkey_buffer', releases: true } }],
      result: { kind: 'void' },
    },
    ucp_lib_query: {
      symbol: 'ucp_lib_query',
      params: [{ name: 'attr', shape: { kind: 'record', name: 'ucp_lib_attr_t' }, role: 'inout' }],
      result: { kind: 'status' },
    },
    ucp_config_read: {
      symbol: 'ucp_config_read',
      params: [
        { name: 'env_prefix', shape: { kind: 'string', optional: true } },
        { name: 'filename', shape: { kind: 'string', optional: true } },
        { name: 'config_p', shape: { kind: 'handle', name: 'ucp_config_t' }, role: 'out' },
      ],
      result: { kind: 'status' },
    },
    ucp_config_release: {
      symbol: 'ucp_config_release',
      params: [{ name: 'config', shape: { kind: 'handle', name: 'ucp_config_t', releases: true } }],
      result: { kind: 'void' },
    },
    ucp_config_modify: {
      symbol: 'ucp_config_modify',
      params: [
        { name: 'config', shape: { kind: 'handle', name: 'ucp_config_t' } },
        { name: 'name', shape: { kind: 'string' } },
        { name: 'value', shape: { kind: 'string' } },
      ],
      result: { kind: 'status' },
    },
    ucp_config_print: {
      symbol: 'ucp_config_print',
      params: [
        { name: 'config', shape: { kind: 'handle', name: 'ucp_config_t' } },
        { name: 'stream', shape: { kind: 'string' }, role: 'printed' },
        { name: 'title', shape: { kind: 'string' } },
        { name: 'print_flags', shape: { kind: 'enum', type: 'u32', name: 'ucs_config_print_flags_t' } },
      ],
      result: { kind: 'void' },
    },
    ucp_get_version: {
      symbol: 'ucp_get_version',
      params: [
        { name: 'major_version', shape: { kind: 'number', type: 'u32' }, role: 'out' },
        { name: 'minor_version', shape: { kind: 'number', type: 'u32' }, role: 'out' },
        { name: 'release_number', shape: { kind: 'number', type: 'u32' }, role: 'out' },
      ],
      result: { kind: 'void' },
    },
    ucp_get_version_string: {
      symbol: 'ucp_get_version_string',
      params: [],
      result: { kind: 'value', shape: { kind: 'string' } },
    },
    ucp_init_version: {
      symbol: 'ucp_init_version',
      params: [
        { name: 'api_major_version', shape: { kind: 'number', type: 'u32' } },
        { name: 'api_minor_version', shape: { kind: 'number', type: 'u32' } },
        { name: 'params', shape: { kind: 'pointer', to: { kind: 'record', name: 'ucp_params_t' } } },
        { name: 'config', shape: { kind: 'handle', name: 'ucp_config_t', optional: true } },
        { name: 'context_p', shape: { kind: 'handle', name: 'ucp_context_h' }, role: 'out' },
      ],
      result: { kind: 'status' },
    },
    ucp_init: {
      symbol: 'ucp_init_version',
      params: [
        { name: 'api_major_version', shape: { kind: 'number', type: 'u32' }, role: 'fixed', value: 1 },
        { name: 'api_minor_version', shape: { kind: 'number', type: 'u32' }, role: 'fixed', value: 22 },
        { name: 'params', shape: { kind: 'pointer', to: { kind: 'record', name: 'ucp_params_t' } } },
        { name: 'config', shape: { kind: 'handle', name: 'ucp_config_t', optional: true } },
        { name: 'context_p', shape: { kind: 'handle', name: 'ucp_context_h' }, role: 'out' },
      ],
      result: { kind: 'status' },
    },
    ucp_cleanup: {
      symbol: 'ucp_cleanup',
      params: [{ name: 'context_p', shape: { kind: 'handle', name: 'ucp_context_h', releases: true } }],
      result: { kind: 'void' },
    },
    ucp_context_query: {
      symbol: 'ucp_context_query',
      params: [
        { name: 'context_p', shape: { kind: 'handle', name: 'ucp_context_h' } },
        { name: 'attr', shape: { kind: 'record', name: 'ucp_context_attr_t' }, role: 'inout' },
      ],
      result: { kind: 'status' },
    },
    ucp_rkey_compare: {
      symbol: 'ucp_rkey_compare',
      params: [
        { name: 'worker', shape: { kind: 'handle', name: 'ucp_worker_h' } },
        { name: 'rkey1', shape: { kind: 'handle', name: 'ucp_rkey_h' } },
        { name: 'rkey2', shape: { kind: 'handle', name: 'ucp_rkey_h' } },
        { name: 'params', shape: { kind: 'pointer', to: { kind: 'record', name: 'ucp_rkey_compare_params_t' } } },
        { name: 'result', shape: { kind: 'number', type: 'i32' }, role: 'out' },
      ],
      result: { kind: 'status' },
    },
    ucp_context_print_info: {
      symbol: 'ucp_context_print_info',
      params: [
        { name: 'context', shape: { kind: 'handle', name: 'ucp_context_h' } },
        { name: 'stream', shape: { kind: 'string' }, role: 'printed' },
      ],
      result: { kind: 'void' },
    },
    ucp_worker_create: {
      symbol: 'ucp_worker_create',
      params: [
        { name: 'context', shape: { kind: 'handle', name: 'ucp_context_h' } },
        { name: 'params', shape: { kind: 'pointer', to: { kind: 'record', name: 'ucp_worker_params_t' } } },
        { name: 'worker_p', shape: { kind: 'handle', name: 'ucp_worker_h' }, role: 'out' },
      ],
      result: { kind: 'status' },
    },
    ucp_worker_destroy: {
      symbol: 'ucp_worker_destroy',
      params: [{ name: 'worker', shape: { kind: 'handle', name: 'ucp_worker_h', releases: true } }],
      result: { kind: 'void' },
    },
    ucp_worker_query: {
      symbol: 'ucp_worker_query',
      params: [
        { name: 'worker', shape: { kind: 'handle', name: 'ucp_worker_h' } },
        { name: 'attr', shape: { kind: 'record', name: 'ucp_worker_attr_t' }, role: 'inout' },
      ],
      result: { kind: 'status' },
    },
    ucp_worker_print_info: {
      symbol: 'ucp_worker_print_info',
      params: [
        { name: 'worker', shape: { kind: 'handle', name: 'ucp_worker_h' } },
        { name: 'stream', shape: { kind: 'string' }, role: 'printed' },
      ],
      result: { kind: 'void' },
    },
    ucp_worker_release_address: {
      symbol: 'ucp_worker_release_address',
      params: [
        { name: 'worker', shape: { kind: 'handle', name: 'ucp_worker_h' } },
        { name: 'address', shape: { kind: 'handle', name: 'ucp_address_t', releases: true } },
      ],
      result: { kind: 'void' },
    },
    ucp_worker_address_query: {
      symbol: 'ucp_worker_address_query',
      params: [
        { name: 'address', shape: { kind: 'buffer', bytes: () => 8 } },
        { name: 'attr', shape: { kind: 'record', name: 'ucp_worker_address_attr_t' }, role: 'inout' },
      ],
      result: { kind: 'status' },
    },
    ucp_worker_progress: {
      symbol: 'ucp_worker_progress',
      params: [{ name: 'worker', shape: { kind: 'handle', name: 'ucp_worker_h' } }],
      result: { kind: 'value', shape: { kind: 'number', type: 'u32' } },
    },
    ucp_stream_worker_poll: {
      symbol: 'ucp_stream_worker_poll',
      params: [
        { name: 'worker', shape: { kind: 'handle', name: 'ucp_worker_h' } },
        {
          name: 'poll_eps',
          shape: {
            kind: 'list',
            of: { kind: 'record', name: 'ucp_stream_poll_ep_t' },
            count: ({ max_eps }: { max_eps: number | bigint }) => max_eps,
            filled: ({ result }: { result: number | bigint }) => Math.max(0, Number(result)),
          },
          role: 'out',
        },
        { name: 'max_eps', shape: { kind: 'number', type: 'u64' } },
        { name: 'flags', shape: { kind: 'number', type: 'u32' } },
      ],
      result: { kind: 'value', shape: { kind: 'number', type: 'i64' } },
    },
    ucp_worker_get_efd: {
      symbol: 'ucp_worker_get_efd',
      params: [
        { name: 'worker', shape: { kind: 'handle', name: 'ucp_worker_h' } },
        { name: 'fd', shape: { kind: 'number', type: 'i32' }, role: 'out' },
      ],
      result: { kind: 'status' },
    },
    ucp_worker_wait: {
      symbol: 'ucp_worker_wait',
      params: [{ name: 'worker', shape: { kind: 'handle', name: 'ucp_worker_h' } }],
      result: { kind: 'status' },
    },
    ucp_worker_wait_mem: {
      symbol: 'ucp_worker_wait_mem',
      params: [
        { name: 'worker', shape: { kind: 'handle', name: 'ucp_worker_h' } },
        { name: 'address', shape: { kind: 'buffer', bytes: () => 1 } },
      ],
      result: { kind: 'void' },
    },
    ucp_worker_arm: {
      symbol: 'ucp_worker_arm',
      params: [{ name: 'worker', shape: { kind: 'handle', name: 'ucp_worker_h' } }],
      result: { kind: 'status', also: [-15] },
    },
    ucp_worker_signal: {
      symbol: 'ucp_worker_signal',
      params: [{ name: 'worker', shape: { kind: 'handle', name: 'ucp_worker_h' } }],
      result: { kind: 'status' },
    },
    ucp_listener_create: {
      symbol: 'ucp_listener_create',
      params: [
        { name: 'worker', shape: { kind: 'handle', name: 'ucp_worker_h' } },
        { name: 'params', shape: { kind: 'pointer', to: { kind: 'record', name: 'ucp_listener_params_t' } } },
        { name: 'listener_p', shape: { kind: 'handle', name: 'ucp_listener_h' }, role: 'out' },
      ],
      result: { kind: 'status' },
    },
    ucp_listener_destroy: {
      symbol: 'ucp_listener_destroy',
      params: [{ name: 'listener', shape: { kind: 'handle', name: 'ucp_listener_h', releases: true } }],
      result: { kind: 'void' },
    },
    ucp_listener_query: {
      symbol: 'ucp_listener_query',
      params: [
        { name: 'listener', shape: { kind: 'handle', name: 'ucp_listener_h' } },
        { name: 'attr', shape: { kind: 'record', name: 'ucp_listener_attr_t' }, role: 'inout' },
      ],
      result: { kind: 'status' },
    },
    ucp_conn_request_query: {
      symbol: 'ucp_conn_request_query',
      params: [
        { name: 'conn_request', shape: { kind: 'handle', name: 'ucp_conn_request_h' } },
        { name: 'attr', shape: { kind: 'record', name: 'ucp_conn_request_attr_t' }, role: 'inout' },
      ],
      result: { kind: 'status' },
    },
    ucp_request_query: {
      symbol: 'ucp_request_query',
      params: [
        { name: 'request', shape: { kind: 'handle', name: 'ucp_request' } },
        { name: 'attr', shape: { kind: 'record', name: 'ucp_request_attr_t' }, role: 'inout' },
      ],
      result: { kind: 'status' },
    },
    ucp_ep_create: {
      symbol: 'ucp_ep_create',
      params: [
        { name: 'worker', shape: { kind: 'handle', name: 'ucp_worker_h' } },
        { name: 'params', shape: { kind: 'pointer', to: { kind: 'record', name: 'ucp_ep_params_t' } } },
        { name: 'ep_p', shape: { kind: 'handle', name: 'ucp_ep_h' }, role: 'out' },
      ],
      result: { kind: 'status' },
    },
    ucp_ep_close_nbx: {
      symbol: 'ucp_ep_close_nbx',
      params: [
        { name: 'ep', shape: { kind: 'handle', name: 'ucp_ep_h', releases: true } },
        { name: 'param', shape: { kind: 'pointer', to: { kind: 'record', name: 'ucp_request_param_t' } } },
      ],
      result: { kind: 'statusOrHandle', shape: { kind: 'handle', name: 'ucp_request' } },
      requires: [
        [
          ({ param }: { param: types.ucp_request_param_t | undefined }) =>
            Object.keys(param?.cb ?? {}).every((name) => name === 'send'),
          '`param.cb` takes only `send` here',
        ],
      ],
    },
    ucp_listener_reject: {
      symbol: 'ucp_listener_reject',
      params: [
        { name: 'listener', shape: { kind: 'handle', name: 'ucp_listener_h' } },
        { name: 'conn_request', shape: { kind: 'handle', name: 'ucp_conn_request_h', releases: true } },
      ],
      result: { kind: 'status' },
    },
    ucp_ep_print_info: {
      symbol: 'ucp_ep_print_info',
      params: [
        { name: 'ep', shape: { kind: 'handle', name: 'ucp_ep_h' } },
        { name: 'stream', shape: { kind: 'string' }, role: 'printed' },
      ],
      result: { kind: 'void' },
    },
    ucp_ep_flush_nbx: {
      symbol: 'ucp_ep_flush_nbx',
      params: [
        { name: 'ep', shape: { kind: 'handle', name: 'ucp_ep_h' } },
        { name: 'param', shape: { kind: 'pointer', to: { kind: 'record', name: 'ucp_request_param_t' } } },
      ],
      result: { kind: 'statusOrHandle', shape: { kind: 'handle', name: 'ucp_request' } },
      requires: [
        [
          ({ param }: { param: types.ucp_request_param_t | undefined }) =>
            Object.keys(param?.cb ?? {}).every((name) => name === 'send'),
          '`param.cb` takes only `send` here',
        ],
      ],
    },
    ucp_ep_evaluate_perf: {
      symbol: 'ucp_ep_evaluate_perf',
      params: [
        { name: 'ep', shape: { kind: 'handle', name: 'ucp_ep_h' } },
        { name: 'param', shape: { kind: 'pointer', to: { kind: 'record', name: 'ucp_ep_evaluate_perf_param_t' } } },
        { name: 'attr', shape: { kind: 'record', name: 'ucp_ep_evaluate_perf_attr_t' }, role: 'inout' },
      ],
      result: { kind: 'status' },
    },
    ucp_mem_map: {
      symbol: 'ucp_mem_map',
      params: [
        { name: 'context', shape: { kind: 'handle', name: 'ucp_context_h' } },
        { name: 'params', shape: { kind: 'pointer', to: { kind: 'record', name: 'ucp_mem_map_params_t' } } },
        { name: 'memh_p', shape: { kind: 'handle', name: 'ucp_mem_h' }, role: 'out' },
      ],
      result: { kind: 'status' },
    },
    ucp_mem_unmap: {
      symbol: 'ucp_mem_unmap',
      params: [
        { name: 'context', shape: { kind: 'handle', name: 'ucp_context_h' } },
        { name: 'memh', shape: { kind: 'handle', name: 'ucp_mem_h', releases: true } },
      ],
      result: { kind: 'status' },
    },
    ucp_mem_query: {
      symbol: 'ucp_mem_query',
      params: [
        { name: 'memh', shape: { kind: 'handle', name: 'ucp_mem_h' } },
        { name: 'attr', shape: { kind: 'record', name: 'ucp_mem_attr_t' }, role: 'inout' },
      ],
      result: { kind: 'status' },
    },
    ucp_mem_print_info: {
      symbol: 'ucp_mem_print_info',
      params: [
        { name: 'mem_spec', shape: { kind: 'string' } },
        { name: 'context', shape: { kind: 'handle', name: 'ucp_context_h' } },
        { name: 'stream', shape: { kind: 'string' }, role: 'printed' },
      ],
      result: { kind: 'void' },
    },
    ucp_mem_advise: {
      symbol: 'ucp_mem_advise',
      params: [
        { name: 'context', shape: { kind: 'handle', name: 'ucp_context_h' } },
        { name: 'memh', shape: { kind: 'handle', name: 'ucp_mem_h' } },
        { name: 'params', shape: { kind: 'pointer', to: { kind: 'record', name: 'ucp_mem_advise_params_t' } } },
      ],
      result: { kind: 'status' },
    },
    ucp_memh_pack: {
      symbol: 'ucp_memh_pack',
      params: [
        { name: 'memh', shape: { kind: 'handle', name: 'ucp_mem_h' } },
        { name: 'params', shape: { kind: 'pointer', to: { kind: 'record', name: 'ucp_memh_pack_params_t' } } },
        {
          name: 'buffer_p',
          shape: {
            kind: 'handle',
            name: 'ucp_memh_buffer',
            bytes: ({ buffer_size_p }: { buffer_size_p: number | bigint }) => buffer_size_p,
          },
          role: 'out',
        },
        { name: 'buffer_size_p', shape: { kind: 'number', type: 'u64' }, role: 'out' },
      ],
      result: { kind: 'status' },
    },
    ucp_memh_buffer_release: {
      symbol: 'ucp_memh_buffer_release',
      params: [
        { name: 'buffer', shape: { kind: 'handle', name: 'ucp_memh_buffer', releases: true } },
        {
          name: 'params',
          shape: { kind: 'pointer', to: { kind: 'record', name: 'ucp_memh_buffer_release_params_t' } },
        },
      ],
      result: { kind: 'void' },
    },
    ucp_ep_rkey_unpack: {
      symbol: 'ucp_ep_rkey_unpack',
      params: [
        { name: 'ep', shape: { kind: 'handle', name: 'ucp_ep_h' } },
        { name: 'rkey_buffer', shape: { kind: 'buffer', bytes: () => 8 } },
        { name: 'rkey_p', shape: { kind: 'handle', name: 'ucp_rkey_h' }, role: 'out' },
      ],
      result: { kind: 'status' },
    },
    ucp_rkey_ptr: {
      symbol: 'ucp_rkey_ptr',
      params: [
        { name: 'rkey', shape: { kind: 'handle', name: 'ucp_rkey_h' } },
        { name: 'raddr', shape: { kind: 'number', type: 'u64' } },
        { name: 'addr_p', shape: { kind: 'number', type: 'u64' }, role: 'out' },
      ],
      result: { kind: 'status' },
    },
    ucp_rkey_destroy: {
      symbol: 'ucp_rkey_destroy',
      params: [{ name: 'rkey', shape: { kind: 'handle', name: 'ucp_rkey_h', releases: true } }],
      result: { kind: 'void' },
    },
    ucp_worker_set_am_recv_handler: {
      symbol: 'ucp_worker_set_am_recv_handler',
      params: [
        { name: 'worker', shape: { kind: 'handle', name: 'ucp_worker_h' } },
        { name: 'param', shape: { kind: 'pointer', to: { kind: 'record', name: 'ucp_am_handler_param_t' } } },
      ],
      result: { kind: 'status' },
    },
    ucp_am_send_nbx: {
      symbol: 'ucp_am_send_nbx',
      params: [
        { name: 'ep', shape: { kind: 'handle', name: 'ucp_ep_h' } },
        { name: 'id', shape: { kind: 'number', type: 'u32' } },
        {
          name: 'header',
          shape: {
            kind: 'buffer',
            bytes: ({ header_length }: { header_length: number | bigint }) => header_length,
            optional: true,
          },
        },
        { name: 'header_length', shape: { kind: 'number', type: 'u64' } },
        {
          name: 'buffer',
          shape: {
            kind: 'buffer',
            bytes: ({ count, param }: { count: number | bigint; param: types.ucp_request_param_t | undefined }) =>
              Number(count) * Number(param?.datatype ?? 1),
          },
        },
        { name: 'count', shape: { kind: 'number', type: 'u64' } },
        { name: 'param', shape: { kind: 'pointer', to: { kind: 'record', name: 'ucp_request_param_t' } } },
      ],
      result: { kind: 'statusOrHandle', shape: { kind: 'handle', name: 'ucp_request' } },
      requires: [
        [
          ({ param }: { param: types.ucp_request_param_t | undefined }) =>
            Object.keys(param?.cb ?? {}).every((name) => name === 'send'),
          '`param.cb` takes only `send` here',
        ],
      ],
    },
    ucp_am_recv_data_nbx: {
      symbol: 'ucp_am_recv_data_nbx',
      params: [
        { name: 'worker', shape: { kind: 'handle', name: 'ucp_worker_h' } },
        { name: 'data_desc', shape: { kind: 'handle', name: 'ucp_am_data', releases: true } },
        {
          name: 'buffer',
          shape: {
            kind: 'buffer',
            bytes: ({ count, param }: { count: number | bigint; param: types.ucp_request_param_t | undefined }) =>
              Number(count) * Number(param?.datatype ?? 1),
          },
        },
        { name: 'count', shape: { kind: 'number', type: 'u64' } },
        { name: 'param', shape: { kind: 'pointer', to: { kind: 'record', name: 'ucp_request_param_t' } } },
      ],
      result: { kind: 'statusOrHandle', shape: { kind: 'handle', name: 'ucp_request' } },
      requires: [
        [
          ({ param }: { param: types.ucp_request_param_t | undefined }) =>
            Object.keys(param?.cb ?? {}).every((name) => name === 'recv_am'),
          '`param.cb` takes only `recv_am` here',
        ],
      ],
    },
    ucp_am_data_release: {
      symbol: 'ucp_am_data_release',
      params: [
        { name: 'worker', shape: { kind: 'handle', name: 'ucp_worker_h' } },
        { name: 'data', shape: { kind: 'handle', name: 'ucp_am_data', releases: true } },
      ],
      result: { kind: 'void' },
    },
    ucp_stream_send_nbx: {
      symbol: 'ucp_stream_send_nbx',
      params: [
        { name: 'ep', shape: { kind: 'handle', name: 'ucp_ep_h' } },
        {
          name: 'buffer',
          shape: {
            kind: 'buffer',
            bytes: ({ count, param }: { count: number | bigint; param: types.ucp_request_param_t | undefined }) =>
              Number(count) * Number(param?.datatype ?? 1),
          },
        },
        { name: 'count', shape: { kind: 'number', type: 'u64' } },
        { name: 'param', shape: { kind: 'pointer', to: { kind: 'record', name: 'ucp_request_param_t' } } },
      ],
      result: { kind: 'statusOrHandle', shape: { kind: 'handle', name: 'ucp_request' } },
      requires: [
        [
          ({ param }: { param: types.ucp_request_param_t | undefined }) =>
            Object.keys(param?.cb ?? {}).every((name) => name === 'send'),
          '`param.cb` takes only `send` here',
        ],
      ],
    },
    ucp_tag_send_nbx: {
      symbol: 'ucp_tag_send_nbx',
      params: [
        { name: 'ep', shape: { kind: 'handle', name: 'ucp_ep_h' } },
        {
          name: 'buffer',
          shape: {
            kind: 'buffer',
            bytes: ({ count, param }: { count: number | bigint; param: types.ucp_request_param_t | undefined }) =>
              Number(count) * Number(param?.datatype ?? 1),
          },
        },
        { name: 'count', shape: { kind: 'number', type: 'u64' } },
        { name: 'tag', shape: { kind: 'number', type: 'u64' } },
        { name: 'param', shape: { kind: 'pointer', to: { kind: 'record', name: 'ucp_request_param_t' } } },
      ],
      result: { kind: 'statusOrHandle', shape: { kind: 'handle', name: 'ucp_request' } },
      requires: [
        [
          ({ param }: { param: types.ucp_request_param_t | undefined }) =>
            Object.keys(param?.cb ?? {}).every((name) => name === 'send'),
          '`param.cb` takes only `send` here',
        ],
      ],
    },
    ucp_tag_send_sync_nbx: {
      symbol: 'ucp_tag_send_sync_nbx',
      params: [
        { name: 'ep', shape: { kind: 'handle', name: 'ucp_ep_h' } },
        {
          name: 'buffer',
          shape: {
            kind: 'buffer',
            bytes: ({ count, param }: { count: number | bigint; param: types.ucp_request_param_t | undefined }) =>
              Number(count) * Number(param?.datatype ?? 1),
          },
        },
        { name: 'count', shape: { kind: 'number', type: 'u64' } },
        { name: 'tag', shape: { kind: 'number', type: 'u64' } },
        { name: 'param', shape: { kind: 'pointer', to: { kind: 'record', name: 'ucp_request_param_t' } } },
      ],
      result: { kind: 'statusOrHandle', shape: { kind: 'handle', name: 'ucp_request' } },
      requires: [
        [
          ({ param }: { param: types.ucp_request_param_t | undefined }) =>
            Object.keys(param?.cb ?? {}).every((name) => name === 'send'),
          '`param.cb` takes only `send` here',
        ],
      ],
    },
    ucp_stream_recv_nbx: {
      symbol: 'ucp_stream_recv_nbx',
      params: [
        { name: 'ep', shape: { kind: 'handle', name: 'ucp_ep_h' } },
        {
          name: 'buffer',
          shape: {
            kind: 'buffer',
            bytes: ({ count, param }: { count: number | bigint; param: types.ucp_request_param_t | undefined }) =>
              Number(count) * Number(param?.datatype ?? 1),
          },
        },
        { name: 'count', shape: { kind: 'number', type: 'u64' } },
        { name: 'length', shape: { kind: 'number', type: 'u64' }, role: 'out' },
        { name: 'param', shape: { kind: 'pointer', to: { kind: 'record', name: 'ucp_request_param_t' } } },
      ],
      result: { kind: 'statusOrHandle', shape: { kind: 'handle', name: 'ucp_request' } },
      requires: [
        [
          ({ param }: { param: types.ucp_request_param_t | undefined }) =>
            Object.keys(param?.cb ?? {}).every((name) => name === 'recv_stream'),
          '`param.cb` takes only `recv_stream` here',
        ],
      ],
    },
    ucp_stream_recv_data_nb: {
      symbol: 'ucp_stream_recv_data_nb',
      params: [
        { name: 'ep', shape: { kind: 'handle', name: 'ucp_ep_h' } },
        { name: 'length', shape: { kind: 'number', type: 'u64' }, role: 'out' },
      ],
      result: {
        kind: 'statusOrHandle',
        shape: { kind: 'handle', name: 'ucp_stream_data', bytes: ({ length }: { length: number | bigint }) => length },
      },
    },
    ucp_tag_recv_nbx: {
      symbol: 'ucp_tag_recv_nbx',
      params: [
        { name: 'worker', shape: { kind: 'handle', name: 'ucp_worker_h' } },
        {
          name: 'buffer',
          shape: {
            kind: 'buffer',
            bytes: ({ count, param }: { count: number | bigint; param: types.ucp_request_param_t | undefined }) =>
              Number(count) * Number(param?.datatype ?? 1),
          },
        },
        { name: 'count', shape: { kind: 'number', type: 'u64' } },
        { name: 'tag', shape: { kind: 'number', type: 'u64' } },
        { name: 'tag_mask', shape: { kind: 'number', type: 'u64' } },
        { name: 'param', shape: { kind: 'pointer', to: { kind: 'record', name: 'ucp_request_param_t' } } },
      ],
      result: { kind: 'statusOrHandle', shape: { kind: 'handle', name: 'ucp_request' } },
      requires: [
        [
          ({ param }: { param: types.ucp_request_param_t | undefined }) =>
            Object.keys(param?.cb ?? {}).every((name) => name === 'recv'),
          '`param.cb` takes only `recv` here',
        ],
      ],
    },
    ucp_tag_probe_nb: {
      symbol: 'ucp_tag_probe_nb',
      params: [
        { name: 'worker', shape: { kind: 'handle', name: 'ucp_worker_h' } },
        { name: 'tag', shape: { kind: 'number', type: 'u64' } },
        { name: 'tag_mask', shape: { kind: 'number', type: 'u64' } },
        { name: 'remove', shape: { kind: 'number', type: 'i32' } },
        { name: 'info', shape: { kind: 'record', name: 'ucp_tag_recv_info' }, role: 'out' },
      ],
      result: {
        kind: 'value',
        shape: { kind: 'handle', name: 'ucp_tag_message_h', usable: ({ remove }: { remove: number }) => remove !== 0 },
      },
    },
    ucp_tag_msg_recv_nbx: {
      symbol: 'ucp_tag_msg_recv_nbx',
      params: [
        { name: 'worker', shape: { kind: 'handle', name: 'ucp_worker_h' } },
        {
          name: 'buffer',
          shape: {
            kind: 'buffer',
            bytes: ({ count, param }: { count: number | bigint; param: types.ucp_request_param_t | undefined }) =>
              Number(count) * Number(param?.datatype ?? 1),
          },
        },
        { name: 'count', shape: { kind: 'number', type: 'u64' } },
        { name: 'message', shape: { kind: 'handle', name: 'ucp_tag_message_h', releases: true } },
        { name: 'param', shape: { kind: 'pointer', to: { kind: 'record', name: 'ucp_request_param_t' } } },
      ],
      result: { kind: 'statusOrHandle', shape: { kind: 'handle', name: 'ucp_request' } },
      requires: [
        [
          ({ param }: { param: types.ucp_request_param_t | undefined }) =>
            Object.keys(param?.cb ?? {}).every((name) => name === 'recv'),
          '`param.cb` takes only `recv` here',
        ],
      ],
    },
    ucp_put_nbx: {
      symbol: 'ucp_put_nbx',
      params: [
        { name: 'ep', shape: { kind: 'handle', name: 'ucp_ep_h' } },
        {
          name: 'buffer',
          shape: {
            kind: 'buffer',
            bytes: ({ count, param }: { count: number | bigint; param: types.ucp_request_param_t | undefined }) =>
              Number(count) * Number(param?.datatype ?? 1),
          },
        },
        { name: 'count', shape: { kind: 'number', type: 'u64' } },
        { name: 'remote_addr', shape: { kind: 'number', type: 'u64' } },
        { name: 'rkey', shape: { kind: 'handle', name: 'ucp_rkey_h' } },
        { name: 'param', shape: { kind: 'pointer', to: { kind: 'record', name: 'ucp_request_param_t' } } },
      ],
      result: { kind: 'statusOrHandle', shape: { kind: 'handle', name: 'ucp_request' } },
      requires: [
        [
          ({ param }: { param: types.ucp_request_param_t | undefined }) =>
            Object.keys(param?.cb ?? {}).every((name) => name === 'send'),
          '`param.cb` takes only `send` here',
        ],
      ],
    },
    ucp_get_nbx: {
      symbol: 'ucp_get_nbx',
      params: [
        { name: 'ep', shape: { kind: 'handle', name: 'ucp_ep_h' } },
        {
          name: 'buffer',
          shape: {
            kind: 'buffer',
            bytes: ({ count, param }: { count: number | bigint; param: types.ucp_request_param_t | undefined }) =>
              Number(count) * Number(param?.datatype ?? 1),
          },
        },
        { name: 'count', shape: { kind: 'number', type: 'u64' } },
        { name: 'remote_addr', shape: { kind: 'number', type: 'u64' } },
        { name: 'rkey', shape: { kind: 'handle', name: 'ucp_rkey_h' } },
        { name: 'param', shape: { kind: 'pointer', to: { kind: 'record', name: 'ucp_request_param_t' } } },
      ],
      result: { kind: 'statusOrHandle', shape: { kind: 'handle', name: 'ucp_request' } },
      requires: [
        [
          ({ param }: { param: types.ucp_request_param_t | undefined }) =>
            Object.keys(param?.cb ?? {}).every((name) => name === 'send'),
          '`param.cb` takes only `send` here',
        ],
      ],
    },
    ucp_atomic_op_nbx: {
      symbol: 'ucp_atomic_op_nbx',
      params: [
        { name: 'ep', shape: { kind: 'handle', name: 'ucp_ep_h' } },
        { name: 'opcode', shape: { kind: 'enum', type: 'u32', name: 'ucp_atomic_op_t' } },
        {
          name: 'buffer',
          shape: {
            kind: 'buffer',
            bytes: ({ count, param }: { count: number | bigint; param: types.ucp_request_param_t | undefined }) =>
              Number(count) * Number(param?.datatype ?? 1),
          },
        },
        { name: 'count', shape: { kind: 'number', type: 'u64' } },
        { name: 'remote_addr', shape: { kind: 'number', type: 'u64' } },
        { name: 'rkey', shape: { kind: 'handle', name: 'ucp_rkey_h' } },
        { name: 'param', shape: { kind: 'pointer', to: { kind: 'record', name: 'ucp_request_param_t' } } },
      ],
      result: { kind: 'statusOrHandle', shape: { kind: 'handle', name: 'ucp_request' } },
      requires: [
        [
          ({ param }: { param: types.ucp_request_param_t | undefined }) =>
            Object.keys(param?.cb ?? {}).every((name) => name === 'send'),
          '`param.cb` takes only `send` here',
        ],
        [
          ({ count, param }: { count: number | bigint; param: types.ucp_request_param_t | undefined }) =>
            Number(count) === 1 && [4, 8].includes(Number(param?.datatype)),
          '`count` must be 1, and `param.datatype` 4 or 8',
        ],
        [
          ({ remote_addr, param }: { remote_addr: number | bigint; param: types.ucp_request_param_t | undefined }) =>
            BigInt(remote_addr) % BigInt(param!.datatype!) === 0n,
          '`remote_addr` must be aligned to the size of the value',
        ],
        [
          ({ opcode, param }: { opcode: types.ucp_atomic_op_t; param: types.ucp_request_param_t | undefined }) =>
            (opcode !== 1 && opcode !== 2) || param?.reply_buffer !== undefined,
          'a swap needs `param.reply_buffer`',
        ],
      ],
    },
    ucp_request_check_status: {
      symbol: 'ucp_request_check_status',
      params: [{ name: 'request', shape: { kind: 'handle', name: 'ucp_request' } }],
      result: { kind: 'value', shape: { kind: 'enum', type: 'i8', name: 'ucs_status_t' } },
    },
    ucp_tag_recv_request_test: {
      symbol: 'ucp_tag_recv_request_test',
      params: [
        { name: 'request', shape: { kind: 'handle', name: 'ucp_request' } },
        { name: 'info', shape: { kind: 'record', name: 'ucp_tag_recv_info' }, role: 'out' },
      ],
      result: { kind: 'value', shape: { kind: 'enum', type: 'i8', name: 'ucs_status_t' } },
    },
    ucp_stream_recv_request_test: {
      symbol: 'ucp_stream_recv_request_test',
      params: [
        { name: 'request', shape: { kind: 'handle', name: 'ucp_request' } },
        { name: 'length_p', shape: { kind: 'number', type: 'u64' }, role: 'out' },
      ],
      result: { kind: 'value', shape: { kind: 'enum', type: 'i8', name: 'ucs_status_t' } },
    },
    ucp_request_cancel: {
      symbol: 'ucp_request_cancel',
      params: [
        { name: 'worker', shape: { kind: 'handle', name: 'ucp_worker_h' } },
        { name: 'request', shape: { kind: 'handle', name: 'ucp_request' } },
      ],
      result: { kind: 'void' },
    },
    ucp_stream_data_release: {
      symbol: 'ucp_stream_data_release',
      params: [
        { name: 'ep', shape: { kind: 'handle', name: 'ucp_ep_h' } },
        { name: 'data', shape: { kind: 'handle', name: 'ucp_stream_data', releases: true } },
      ],
      result: { kind: 'void' },
    },
    ucp_request_free: {
      symbol: 'ucp_request_free',
      params: [{ name: 'request', shape: { kind: 'handle', name: 'ucp_request', releases: true } }],
      result: { kind: 'void' },
    },
    ucp_dt_query: {
      symbol: 'ucp_dt_query',
      params: [
        { name: 'datatype', shape: { kind: 'number', type: 'u64', shift: 3 } },
        { name: 'attr', shape: { kind: 'record', name: 'ucp_datatype_attr_t' }, role: 'inout' },
      ],
      result: { kind: 'status' },
    },
    ucp_worker_fence: {
      symbol: 'ucp_worker_fence',
      params: [{ name: 'worker', shape: { kind: 'handle', name: 'ucp_worker_h' } }],
      result: { kind: 'status' },
    },
    ucp_worker_flush_nbx: {
      symbol: 'ucp_worker_flush_nbx',
      params: [
        { name: 'worker', shape: { kind: 'handle', name: 'ucp_worker_h' } },
        { name: 'param', shape: { kind: 'pointer', to: { kind: 'record', name: 'ucp_request_param_t' } } },
      ],
      result: { kind: 'statusOrHandle', shape: { kind: 'handle', name: 'ucp_request' } },
      requires: [
        [
          ({ param }: { param: types.ucp_request_param_t | undefined }) =>
            Object.keys(param?.cb ?? {}).every((name) => name === 'send'),
          '`param.cb` takes only `send` here',
        ],
      ],
    },
    ucp_ep_query: {
      symbol: 'ucp_ep_query',
      params: [
        { name: 'ep', shape: { kind: 'handle', name: 'ucp_ep_h' } },
        { name: 'attr', shape: { kind: 'record', name: 'ucp_ep_attr_t' }, role: 'inout' },
      ],
      result: { kind: 'status' },
    },
  },
};
