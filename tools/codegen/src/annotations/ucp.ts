import type { Annotations } from './language.js';

const REQUEST = { handle: 'ucp_request' };
/** Bytes that UCX has packed itself, and that it reads without being given a length. */
const PACKED = { bytes: '8' };
const callsBack = (member: string): [string, string] => [
  `Object.keys(param?.cb ?? {}).every((name) => name === '${member}')`,
  `\`param.cb\` takes only \`${member}\` here`,
];

export const ucp: Annotations = {
  title: 'UCX',
  // UCX's memory hooks patch the C library and move the program break as it loads, which corrupts the heap of a process
  // whose other threads are allocating. Node's threads always are.
  loadsWith: ['UCX_MEM_EVENTS', 'n'],
  functions: /^(ucp_|ucs_status_string)/,
  constants: /^(UCP_|UCS_(OK|INPROGRESS|ERR_|THREAD_MODE|MEMORY_TYPE|CONFIG_PRINT))/,
  status: {
    type: 'ucs_status_t',
    successes: 'UCS_OK UCS_INPROGRESS',
    text: 'ucs_status_string',
    orPointer: 'ucs_status_ptr_t',
  },
  openEnums: 'ucs_config_print_flags_t',
  sentinels: /^UC[PS]_(ATOMIC_OP|THREAD_MODE)_LAST$/,
  inline: {
    ucp_init: {
      calls: 'ucp_init_version',
      with: { api_major_version: 'UCP_API_MAJOR', api_minor_version: 'UCP_API_MINOR' },
    },
  },
  handles: {
    ucp_context_h: { atExit: 'ucp_cleanup' },
    ucp_worker_h: { parent: 'ucp_context_h', atExit: 'ucp_worker_destroy' },
    ucp_mem_h: { parent: 'ucp_context_h', holdsBuffers: true },
    ucp_memory: { parent: 'ucp_mem_h', endsWithParent: true },
    ucp_address_t: { parent: 'ucp_worker_h' },
    ucp_listener_h: { parent: 'ucp_worker_h' },
    ucp_conn_request_h: { parent: 'ucp_listener_h', endsWithParent: true },
    ucp_ep_h: { parent: 'ucp_worker_h', endsWithParent: true },
    ucp_rkey_h: { parent: 'ucp_ep_h', atExit: 'ucp_rkey_destroy' },
    ucp_stream_data: { parent: 'ucp_ep_h' },
    ucp_am_data: { parent: 'ucp_worker_h', endsWithParent: true },
    ucp_tag_message_h: { parent: 'ucp_worker_h', endsWithParent: true },
    ucp_request: {
      parent: 'ucp_worker_h',
      endsWithParent: true,
      holdsBuffers: true,
      pendingWhile: ['ucp_request_check_status', 'UCS_INPROGRESS'],
    },
  },

  bound: `
    ucs_status_string ucp_get_version ucp_get_version_string ucp_lib_query
    ucp_config_read ucp_config_release ucp_config_modify ucp_config_print
    ucp_init ucp_init_version ucp_cleanup ucp_context_query ucp_context_print_info
    ucp_worker_create ucp_worker_destroy ucp_worker_query ucp_worker_print_info ucp_worker_release_address
    ucp_worker_address_query ucp_worker_progress ucp_worker_get_efd ucp_worker_wait ucp_worker_wait_mem ucp_worker_arm
    ucp_worker_signal ucp_worker_fence ucp_worker_flush_nbx ucp_worker_set_am_recv_handler
    ucp_listener_create ucp_listener_destroy ucp_listener_query ucp_listener_reject ucp_conn_request_query
    ucp_ep_create ucp_ep_close_nbx ucp_ep_flush_nbx ucp_ep_query ucp_ep_print_info ucp_ep_evaluate_perf
    ucp_mem_map ucp_mem_unmap ucp_mem_query ucp_mem_advise ucp_mem_print_info ucp_memh_pack ucp_memh_buffer_release
    ucp_rkey_pack ucp_rkey_buffer_release ucp_ep_rkey_unpack ucp_rkey_ptr ucp_rkey_compare ucp_rkey_destroy
    ucp_am_send_nbx ucp_am_recv_data_nbx ucp_am_data_release ucp_put_nbx ucp_get_nbx ucp_atomic_op_nbx
    ucp_tag_send_nbx ucp_tag_send_sync_nbx ucp_tag_recv_nbx ucp_tag_probe_nb ucp_tag_msg_recv_nbx
    ucp_stream_send_nbx ucp_stream_recv_nbx ucp_stream_recv_data_nb ucp_stream_data_release ucp_stream_worker_poll
    ucp_request_check_status ucp_request_query ucp_request_cancel ucp_request_free
    ucp_tag_recv_request_test ucp_stream_recv_request_test ucp_dt_query`,
  excluded: {
    'A generic datatype needs callbacks that answer from inside the library.': 'ucp_dt_create_generic ucp_dt_destroy',
  },
  // This is all of ucp_compat.h. Its two functions for remote keys are bound anyway, since UCX 1.13 has nothing newer.
  deprecated: `
    ucp_request_is_completed ucp_request_release ucp_request_alloc ucp_request_test ucp_ep_destroy ucp_disconnect_nb
    ucp_rkey_pack ucp_rkey_buffer_release ucp_ep_flush ucp_worker_flush ucp_put ucp_get ucp_atomic_add32
    ucp_atomic_add64 ucp_atomic_fadd32 ucp_atomic_fadd64 ucp_atomic_swap32 ucp_atomic_swap64 ucp_atomic_cswap32
    ucp_atomic_cswap64 ucp_ep_modify_nb ucp_worker_get_address ucp_ep_close_nb ucp_ep_flush_nb ucp_worker_set_am_handler
    ucp_am_send_nb ucp_stream_send_nb ucp_stream_recv_nb ucp_tag_send_nb ucp_tag_send_nbr ucp_tag_send_sync_nb
    ucp_tag_recv_nb ucp_tag_recv_nbr ucp_tag_msg_recv_nb ucp_put_nbi ucp_put_nb ucp_get_nbi ucp_get_nb ucp_atomic_post
    ucp_atomic_fetch_nb ucp_worker_flush_nb`,

  hints: {
    '*.return request': REQUEST,
    '*.buffer': { bytes: 'Number(count) * Number(param?.datatype ?? 1)' },
    '*.name': { text: true },
    // The size of an element stands for the contiguous datatype of that size. The others hold pointers.
    '*.datatype': { shift: 3 },
    '*.user_data': { address: true },
    '*.arg': { role: 'context' },
    '*.attr': { role: 'inout' },
    'ucp_config_read.env_prefix filename': { optional: true },
    'ucp_init ucp_init_version.config': { optional: true },
    'ucp_config_release.config': { releases: true },
    'ucp_cleanup.context_p': { releases: true },
    'ucp_worker_destroy.worker': { releases: true },
    'ucp_listener_destroy.listener': { releases: true },
    'ucp_listener_reject ucp_ep_params_t.conn_request': { releases: true },
    'ucp_ep_close_nbx.ep': { releases: true },
    'ucp_mem_unmap.memh': { releases: true },
    'ucp_rkey_destroy.rkey': { releases: true },
    'ucp_request_free.request': { ...REQUEST, releases: true },
    'ucp_worker_attr_t.address': { bytes: 'address_length' },
    'ucp_worker_release_address.address': { releases: true },
    'ucp_worker_address_query ucp_ep_params_t.address': PACKED,
    'ucp_ep_rkey_unpack.rkey_buffer': PACKED,
    'ucp_worker_wait_mem.address': { bytes: '1' },
    'ucp_worker_arm.return': { also: ['UCS_ERR_BUSY'] },
    'ucp_request_check_status ucp_tag_recv_request_test ucp_stream_recv_request_test.return': { also: 'any' },
    'ucp_tag_recv_request_test ucp_tag_probe_nb.info': { role: 'out' },
    'ucp_tag_probe_nb.return': { usable: 'remove !== 0' },
    'ucp_tag_msg_recv_nbx.message': { releases: true },
    'ucp_stream_worker_poll.poll_eps': { role: 'out', count: 'max_eps', filled: 'Math.max(0, Number(result))' },
    'ucp_stream_recv_data_nb.return': { handle: 'ucp_stream_data', bytes: 'length' },
    'ucp_stream_data_release.data': { handle: 'ucp_stream_data', releases: true },
    'ucp_am_send_nbx.header': { bytes: 'header_length', optional: true },
    'ucp_am_recv_data_nbx ucp_am_data_release.data_desc data': { handle: 'ucp_am_data', releases: true },
    'ucp_am_recv_callback_t.header': { bytes: 'header_length' },
    'ucp_am_recv_callback_t.data': { bytes: 'length' },
    'ucp_listener_conn_callback_t ucp_listener_accept_callback_t.conn_request ep': { fresh: true },
    'ucp_memh_pack.buffer_p': { handle: 'ucp_memh_buffer', bytes: 'buffer_size_p' },
    'ucp_memh_buffer_release.buffer': { handle: 'ucp_memh_buffer', releases: true },
    'ucp_rkey_pack.rkey_buffer_p': { handle: 'ucp_rkey_buffer', bytes: 'size_p' },
    'ucp_rkey_buffer_release.rkey_buffer': { handle: 'ucp_rkey_buffer', releases: true },
    'ucp_rkey_ptr.addr_p': { address: true },
    'ucp_mem_advise.params': { role: 'in' },
    'ucp_mem_attr_t.address': { handle: 'ucp_memory', bytes: 'length' },
    'ucp_mem_map_params_t ucp_mem_advise_params_t.address': { bytes: 'length' },
    'ucs_sock_addr_t.addr': { bytes: 'Math.max(Number(addrlen), 16)' },
    'ucp_transports_t.entries': { count: 'num_entries' },
    'ucp_transports_t.entry_size': { fixed: 'sizeof(ucp_transport_entry_t)' },
    'ucp_request_param_t.user_data': { role: 'context' },
    'ucp_request_param_t.reply_buffer': { bytes: 'datatype ?? 8' },
    'ucp_request_param_t.request recv_info remote remote_count remote_datatype': { role: 'hidden' },
    'ucp_params_t.request_size': { role: 'hidden' },
    'ucp_datatype_attr_t.buffer': { role: 'hidden' },
    'ucp_request_attr_t.debug_string_size': { role: 'hidden' },
  },
  requires: {
    [`ucp_am_send_nbx ucp_stream_send_nbx ucp_tag_send_nbx ucp_tag_send_sync_nbx ucp_put_nbx ucp_get_nbx ucp_atomic_op_nbx
      ucp_ep_flush_nbx ucp_ep_close_nbx ucp_worker_flush_nbx`]: [callsBack('send')],
    'ucp_tag_recv_nbx ucp_tag_msg_recv_nbx': [callsBack('recv')],
    ucp_stream_recv_nbx: [callsBack('recv_stream')],
    ucp_am_recv_data_nbx: [callsBack('recv_am')],
    ucp_atomic_op_nbx: [
      [
        'Number(count) === 1 && [4, 8].includes(Number(param?.datatype))',
        '`count` must be 1, and `param.datatype` 4 or 8',
      ],
      [
        'BigInt(remote_addr) % BigInt(param!.datatype!) === 0n',
        '`remote_addr` must be aligned to the size of the value',
      ],
      ['(opcode !== 1 && opcode !== 2) || param?.reply_buffer !== undefined', 'a swap needs `param.reply_buffer`'],
    ],
  },

  callbacks: {
    ucp_send_nbx_callback_t: { params: 'request status user_data', context: 'user_data', once: true },
    ucp_tag_recv_nbx_callback_t: { params: 'request status tag_info user_data', context: 'user_data', once: true },
    ucp_stream_recv_nbx_callback_t: { params: 'request status length user_data', context: 'user_data', once: true },
    ucp_am_recv_data_nbx_callback_t: { params: 'request status length user_data', context: 'user_data', once: true },
    ucp_err_handler_cb_t: { params: 'arg ep status', context: 'arg' },
    ucp_listener_accept_callback_t: { params: 'ep arg', context: 'arg' },
    ucp_listener_conn_callback_t: { params: 'conn_request arg', context: 'arg' },
    ucp_am_recv_callback_t: {
      params: 'arg header header_length data length param',
      context: 'arg',
      returns: 'UCS_OK',
      keeps: {
        buffer: 'data',
        when: 'param.recv_attr',
        flag: 'UCP_AM_RECV_ATTR_FLAG_RNDV',
        handle: 'ucp_am_data',
        returns: 'UCS_INPROGRESS',
      },
    },
  },
  masks: {
    ucp_params_t: { prefix: 'UCP_PARAM_FIELD_' },
    ucp_lib_attr_t: { prefix: 'UCP_LIB_ATTR_FIELD_' },
    ucp_context_attr_t: { prefix: 'UCP_ATTR_FIELD_' },
    ucp_worker_params_t: { prefix: 'UCP_WORKER_PARAM_FIELD_' },
    ucp_worker_attr_t: {
      prefix: 'UCP_WORKER_ATTR_FIELD_',
      bits: { address_length: 'ADDRESS', max_debug_string: 'MAX_INFO_STRING' },
    },
    ucp_worker_address_attr_t: { prefix: 'UCP_WORKER_ADDRESS_ATTR_FIELD_', bits: { worker_uid: 'UID' } },
    ucp_listener_params_t: { prefix: 'UCP_LISTENER_PARAM_FIELD_', bits: { sockaddr: 'SOCK_ADDR' } },
    ucp_listener_attr_t: { prefix: 'UCP_LISTENER_ATTR_FIELD_' },
    ucp_conn_request_attr_t: { prefix: 'UCP_CONN_REQUEST_ATTR_FIELD_', bits: { client_address: 'CLIENT_ADDR' } },
    ucp_ep_params_t: {
      prefix: 'UCP_EP_PARAM_FIELD_',
      bits: {
        address: 'REMOTE_ADDRESS',
        err_mode: 'ERR_HANDLING_MODE',
        sockaddr: 'SOCK_ADDR',
        local_sockaddr: 'LOCAL_SOCK_ADDR',
      },
    },
    ucp_ep_attr_t: { prefix: 'UCP_EP_ATTR_FIELD_' },
    ucp_ep_evaluate_perf_param_t: { prefix: 'UCP_EP_PERF_PARAM_FIELD_' },
    ucp_ep_evaluate_perf_attr_t: { prefix: 'UCP_EP_PERF_ATTR_FIELD_' },
    ucp_mem_map_params_t: { prefix: 'UCP_MEM_MAP_PARAM_FIELD_' },
    ucp_mem_attr_t: { prefix: 'UCP_MEM_ATTR_FIELD_' },
    ucp_mem_advise_params_t: { prefix: 'UCP_MEM_ADVISE_PARAM_FIELD_' },
    ucp_memh_pack_params_t: { prefix: 'UCP_MEMH_PACK_PARAM_FIELD_' },
    ucp_memh_buffer_release_params_t: { prefix: '' },
    ucp_rkey_compare_params_t: { prefix: '' },
    ucp_datatype_attr_t: { prefix: 'UCP_DATATYPE_ATTR_FIELD_' },
    ucp_am_handler_param_t: { prefix: 'UCP_AM_HANDLER_PARAM_FIELD_' },
    ucp_request_attr_t: { prefix: 'UCP_REQUEST_ATTR_FIELD_' },
    ucp_request_param_t: {
      field: 'op_attr_mask',
      prefix: 'UCP_OP_ATTR_FIELD_',
      bits: { cb: 'CALLBACK' },
      flags: 'UCP_OP_ATTR_FLAG_',
    },
  },
};
