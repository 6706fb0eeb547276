// Generated from ucp/api/ucp.h by `npm run codegen`. Do not edit.
import type { Handle } from '@tutti/native-runtime';

export type ucp_address_t = Handle<'ucp_address_t'>;
export type ucp_am_data = Handle<'ucp_am_data'>;
export type ucp_config_t = Handle<'ucp_config_t'>;
export type ucp_conn_request_h = Handle<'ucp_conn_request_h'>;
export type ucp_context_h = Handle<'ucp_context_h'>;
export type ucp_ep_h = Handle<'ucp_ep_h'>;
export type ucp_listener_h = Handle<'ucp_listener_h'>;
export type ucp_mem_h = Handle<'ucp_mem_h'>;
export type ucp_memh_buffer = Handle<'ucp_memh_buffer'>;
export type ucp_memory = Handle<'ucp_memory'>;
export type ucp_request = Handle<'ucp_request'>;
export type ucp_rkey_buffer = Handle<'ucp_rkey_buffer'>;
export type ucp_rkey_h = Handle<'ucp_rkey_h'>;
export type ucp_stream_data = Handle<'ucp_stream_data'>;
export type ucp_tag_message_h = Handle<'ucp_tag_message_h'>;
export type ucp_worker_h = Handle<'ucp_worker_h'>;
export type ucp_atomic_op_t = 0 | 1 | 2 | 3 | 4 | 5;
export type ucp_err_handling_mode_t = 0 | 1 | 2;
export type ucp_mem_advice_t = 0 | 1;
export type ucs_memory_type_t = 0 | 1 | 2 | 3 | 4 | 5 | 6 | 7 | 8 | 9 | 10;
export type ucs_status_t =
  | -100
  | -89
  | -80
  | -60
  | -59
  | -40
  | -25
  | -24
  | -23
  | -22
  | -21
  | -20
  | -19
  | -18
  | -17
  | -16
  | -15
  | -14
  | -13
  | -12
  | -11
  | -10
  | -9
  | -8
  | -7
  | -6
  | -5
  | -4
  | -3
  | -2
  | -1
  | 0
  | 1;
export type ucs_thread_mode_t = 0 | 1 | 2;
export type ucp_listener_accept_callback_t = (ep: ucp_ep_h) => void;
export type ucp_listener_conn_callback_t = (conn_request: ucp_conn_request_h) => void;
export type ucp_err_handler_cb_t = (ep: ucp_ep_h | null, status: ucs_status_t) => void;
export type ucp_send_nbx_callback_t = (request: ucp_request | null, status: ucs_status_t) => void;
export type ucp_tag_recv_nbx_callback_t = (
  request: ucp_request | null,
  status: ucs_status_t,
  tag_info: ucp_tag_recv_info_result | null,
) => void;
export type ucp_stream_recv_nbx_callback_t = (
  request: ucp_request | null,
  status: ucs_status_t,
  length: bigint,
) => void;
export type ucp_am_recv_data_nbx_callback_t = (
  request: ucp_request | null,
  status: ucs_status_t,
  length: bigint,
) => void;
export type ucp_am_recv_callback_t = (
  header: Uint8Array,
  header_length: bigint,
  data: Uint8Array | ucp_am_data,
  length: bigint,
  param: ucp_am_recv_param_result | null,
) => void;

export interface ucp_lib_attr_t {
  readonly field_mask?: number | bigint;
  readonly max_thread_level?: ucs_thread_mode_t;
}

export interface ucp_params_t {
  readonly field_mask?: number | bigint;
  readonly features?: number | bigint;
  readonly tag_sender_mask?: number | bigint;
  readonly mt_workers_shared?: number;
  readonly estimated_num_eps?: number | bigint;
  readonly estimated_num_ppn?: number | bigint;
  readonly name?: string;
  readonly node_local_id?: number | bigint;
}

export interface ucp_context_attr_t {
  readonly field_mask?: number | bigint;
  readonly request_size?: number | bigint;
  readonly thread_mode?: ucs_thread_mode_t;
  readonly memory_types?: number | bigint;
  readonly name?: string;
  readonly device_counter_size?: number | bigint;
}

export interface ucp_rkey_compare_params_t {
  readonly field_mask?: number | bigint;
}

export interface ucp_worker_params_t {
  readonly field_mask?: number | bigint;
  readonly thread_mode?: ucs_thread_mode_t;
  readonly cpu_mask?: ucs_cpu_set_t;
  readonly events?: number;
  readonly user_data?: number | bigint;
  readonly event_fd?: number;
  readonly flags?: number | bigint;
  readonly name?: string;
  readonly am_alignment?: number | bigint;
  readonly client_id?: number | bigint;
}

export interface ucs_cpu_set_t {
  readonly ucs_bits?: ReadonlyArray<number | bigint>;
}

export interface ucp_worker_attr_t {
  readonly field_mask?: number | bigint;
  readonly thread_mode?: ucs_thread_mode_t;
  readonly address_flags?: number;
  readonly address?: ucp_address_t;
  readonly address_length?: number | bigint;
  readonly max_am_header?: number | bigint;
  readonly name?: string;
  readonly max_debug_string?: number | bigint;
}

export interface ucp_worker_address_attr_t {
  readonly field_mask?: number | bigint;
  readonly worker_uid?: number | bigint;
}

export interface ucp_stream_poll_ep_t {
  readonly ep?: ucp_ep_h;
  readonly user_data?: number | bigint;
  readonly flags?: number;
}

export interface ucp_listener_params_t {
  readonly field_mask?: number | bigint;
  readonly sockaddr?: ucs_sock_addr_t;
  readonly accept_handler?: ucp_listener_accept_handler_t;
  readonly conn_handler?: ucp_listener_conn_handler_t;
}

export interface ucs_sock_addr_t {
  readonly addr?: ArrayBufferView;
  readonly addrlen?: number;
}

export interface ucp_listener_accept_handler_t {
  readonly cb?: ucp_listener_accept_callback_t;
}

export interface ucp_listener_conn_handler_t {
  readonly cb?: ucp_listener_conn_callback_t;
}

export interface ucp_listener_attr_t {
  readonly field_mask?: number | bigint;
  readonly sockaddr?: sockaddr_storage;
}

export interface sockaddr_storage {
  readonly ss_family?: number;
}

export interface ucp_conn_request_attr_t {
  readonly field_mask?: number | bigint;
  readonly client_address?: sockaddr_storage;
  readonly client_id?: number | bigint;
}

export interface ucp_request_attr_t {
  readonly field_mask?: number | bigint;
  readonly status?: ucs_status_t;
  readonly mem_type?: ucs_memory_type_t;
}

export interface ucp_ep_params_t {
  readonly field_mask?: number | bigint;
  readonly address?: ArrayBufferView;
  readonly err_mode?: ucp_err_handling_mode_t;
  readonly err_handler?: ucp_err_handler_t;
  readonly user_data?: number | bigint;
  readonly flags?: number;
  readonly sockaddr?: ucs_sock_addr_t;
  readonly conn_request?: ucp_conn_request_h;
  readonly name?: string;
  readonly local_sockaddr?: ucs_sock_addr_t;
}

export interface ucp_err_handler_t {
  readonly cb?: ucp_err_handler_cb_t;
}

export interface ucp_request_param_t {
  readonly op_attr_mask?: number;
  readonly flags?: number;
  readonly cb?: ucp_request_param_t_cb;
  readonly datatype?: number | bigint;
  readonly reply_buffer?: ArrayBufferView;
  readonly memory_type?: ucs_memory_type_t;
  readonly memh?: ucp_mem_h;
}

export interface ucp_request_param_t_cb {
  readonly send?: ucp_send_nbx_callback_t;
  readonly recv?: ucp_tag_recv_nbx_callback_t;
  readonly recv_stream?: ucp_stream_recv_nbx_callback_t;
  readonly recv_am?: ucp_am_recv_data_nbx_callback_t;
}

export interface ucp_tag_recv_info {
  readonly sender_tag?: number | bigint;
  readonly length?: number | bigint;
}

export interface ucp_ep_evaluate_perf_param_t {
  readonly field_mask?: number | bigint;
  readonly message_size?: number | bigint;
}

export interface ucp_ep_evaluate_perf_attr_t {
  readonly field_mask?: number | bigint;
  readonly estimated_time?: number;
}

export interface ucp_mem_map_params_t {
  readonly field_mask?: number | bigint;
  readonly address?: ArrayBufferView;
  readonly length?: number | bigint;
  readonly flags?: number;
  readonly prot?: number;
  readonly memory_type?: ucs_memory_type_t;
}

export interface ucp_mem_attr_t {
  readonly field_mask?: number | bigint;
  readonly address?: ucp_memory;
  readonly length?: number | bigint;
  readonly mem_type?: ucs_memory_type_t;
}

export interface ucp_mem_advise_params_t {
  readonly field_mask?: number | bigint;
  readonly address?: ArrayBufferView;
  readonly length?: number | bigint;
  readonly advice?: ucp_mem_advice_t;
}

export interface ucp_memh_pack_params_t {
  readonly field_mask?: number | bigint;
  readonly flags?: number | bigint;
}

export interface ucp_memh_buffer_release_params_t {
  readonly field_mask?: number | bigint;
}

export interface ucp_am_handler_param_t {
  readonly field_mask?: number | bigint;
  readonly id?: number;
  readonly flags?: number;
  readonly cb?: ucp_am_recv_callback_t;
}

export interface ucp_am_recv_param {
  readonly recv_attr?: number | bigint;
  readonly reply_ep?: ucp_ep_h;
}

export interface ucp_datatype_attr_t {
  readonly field_mask?: number | bigint;
  readonly packed_size?: number | bigint;
  readonly count?: number | bigint;
}

export interface ucp_ep_attr_t {
  readonly field_mask?: number | bigint;
  readonly name?: string;
  readonly local_sockaddr?: sockaddr_storage;
  readonly remote_sockaddr?: sockaddr_storage;
  readonly transports?: ucp_transports_t;
  readonly user_data?: number | bigint;
}

export interface ucp_transports_t {
  readonly entries?: ReadonlyArray<ucp_transport_entry_t>;
}

export interface ucp_transport_entry_t {
  readonly transport_name?: string;
  readonly device_name?: string;
}

export interface ucp_tag_recv_info_result {
  readonly sender_tag: bigint;
  readonly length: bigint;
}

export interface ucp_am_recv_param_result {
  readonly recv_attr: bigint;
  readonly reply_ep: ucp_ep_h;
}

export interface ucp_lib_attr_t_result {
  readonly field_mask: bigint;
  readonly max_thread_level?: ucs_thread_mode_t;
}

export interface ucp_context_attr_t_result {
  readonly field_mask: bigint;
  readonly request_size?: bigint;
  readonly thread_mode?: ucs_thread_mode_t;
  readonly memory_types?: bigint;
  readonly name?: string;
  readonly device_counter_size?: bigint;
}

export interface ucp_worker_attr_t_result {
  readonly field_mask: bigint;
  readonly thread_mode?: ucs_thread_mode_t;
  readonly address_flags?: number;
  readonly address?: ucp_address_t;
  readonly address_length?: bigint;
  readonly max_am_header?: bigint;
  readonly name?: string;
  readonly max_debug_string?: bigint;
}

export interface ucp_worker_address_attr_t_result {
  readonly field_mask: bigint;
  readonly worker_uid?: bigint;
}

export interface ucp_stream_poll_ep_t_result {
  readonly ep: ucp_ep_h;
  readonly user_data: bigint;
  readonly flags: number;
}

export interface ucp_listener_attr_t_result {
  readonly field_mask: bigint;
  readonly sockaddr?: sockaddr_storage_result;
}

export interface ucp_conn_request_attr_t_result {
  readonly field_mask: bigint;
  readonly client_address?: sockaddr_storage_result;
  readonly client_id?: bigint;
}

export interface ucp_request_attr_t_result {
  readonly field_mask: bigint;
  readonly status?: ucs_status_t;
  readonly mem_type?: ucs_memory_type_t;
}

export interface ucp_ep_evaluate_perf_attr_t_result {
  readonly field_mask: bigint;
  readonly estimated_time?: number;
}

export interface ucp_mem_attr_t_result {
  readonly field_mask: bigint;
  readonly address?: ucp_memory;
  readonly length?: bigint;
  readonly mem_type?: ucs_memory_type_t;
}

export interface ucp_datatype_attr_t_result {
  readonly field_mask: bigint;
  readonly packed_size?: bigint;
  readonly count?: bigint;
}

export interface ucp_ep_attr_t_result {
  readonly field_mask: bigint;
  readonly name?: string;
  readonly local_sockaddr?: sockaddr_storage_result;
  readonly remote_sockaddr?: sockaddr_storage_result;
  readonly transports?: ucp_transports_t_result;
  readonly user_data?: bigint;
}

export interface sockaddr_storage_result {
  readonly ss_family: number;
}

export interface ucp_transports_t_result {
  readonly entries: Array<ucp_transport_entry_t_result>;
  readonly num_entries: number;
}

export interface ucp_transport_entry_t_result {
  readonly transport_name: string;
  readonly device_name: string;
}

export interface UcpFunctions {
  readonly ucs_status_string: (status: ucs_status_t) => string;
  readonly ucp_rkey_pack: (
    context: ucp_context_h,
    memh: ucp_mem_h,
  ) => { rkey_buffer_p: ucp_rkey_buffer; size_p: bigint };
  readonly ucp_rkey_buffer_release: (rkey_buffer: ucp_rkey_buffer) => void;
  readonly ucp_lib_query: (attr?: ucp_lib_attr_t) => ucp_lib_attr_t_result;
  readonly ucp_config_read: (env_prefix?: string | null, filename?: string | null) => ucp_config_t;
  readonly ucp_config_release: (config: ucp_config_t) => void;
  readonly ucp_config_modify: (config: ucp_config_t, name: string, value: string) => ucs_status_t;
  readonly ucp_config_print: (config: ucp_config_t, title: string, print_flags: number) => string;
  readonly ucp_get_version: () => { major_version: number; minor_version: number; release_number: number };
  readonly ucp_get_version_string: () => string;
  readonly ucp_init_version: (
    api_major_version: number,
    api_minor_version: number,
    params?: ucp_params_t,
    config?: ucp_config_t | null,
  ) => ucp_context_h;
  /** Calls `ucp_init_version`. */
  readonly ucp_init: (params?: ucp_params_t, config?: ucp_config_t | null) => ucp_context_h;
  readonly ucp_cleanup: (context_p: ucp_context_h) => void;
  readonly ucp_context_query: (context_p: ucp_context_h, attr?: ucp_context_attr_t) => ucp_context_attr_t_result;
  readonly ucp_rkey_compare: (
    worker: ucp_worker_h,
    rkey1: ucp_rkey_h,
    rkey2: ucp_rkey_h,
    params?: ucp_rkey_compare_params_t,
  ) => number;
  readonly ucp_context_print_info: (context: ucp_context_h) => string;
  readonly ucp_worker_create: (context: ucp_context_h, params?: ucp_worker_params_t) => ucp_worker_h;
  readonly ucp_worker_destroy: (worker: ucp_worker_h) => void;
  readonly ucp_worker_query: (worker: ucp_worker_h, attr?: ucp_worker_attr_t) => ucp_worker_attr_t_result;
  readonly ucp_worker_print_info: (worker: ucp_worker_h) => string;
  readonly ucp_worker_release_address: (worker: ucp_worker_h, address: ucp_address_t) => void;
  readonly ucp_worker_address_query: (
    address: ArrayBufferView,
    attr?: ucp_worker_address_attr_t,
  ) => ucp_worker_address_attr_t_result;
  readonly ucp_worker_progress: (worker: ucp_worker_h) => number;
  readonly ucp_stream_worker_poll: (
    worker: ucp_worker_h,
    max_eps: number | bigint,
    flags: number,
  ) => { poll_eps: Array<ucp_stream_poll_ep_t_result>; result: bigint };
  readonly ucp_worker_get_efd: (worker: ucp_worker_h) => number;
  readonly ucp_worker_wait: (worker: ucp_worker_h) => ucs_status_t;
  readonly ucp_worker_wait_mem: (worker: ucp_worker_h, address: ArrayBufferView) => void;
  readonly ucp_worker_arm: (worker: ucp_worker_h) => ucs_status_t;
  readonly ucp_worker_signal: (worker: ucp_worker_h) => ucs_status_t;
  readonly ucp_listener_create: (worker: ucp_worker_h, params?: ucp_listener_params_t) => ucp_listener_h;
  readonly ucp_listener_destroy: (listener: ucp_listener_h) => void;
  readonly ucp_listener_query: (listener: ucp_listener_h, attr?: ucp_listener_attr_t) => ucp_listener_attr_t_result;
  readonly ucp_conn_request_query: (
    conn_request: ucp_conn_request_h,
    attr?: ucp_conn_request_attr_t,
  ) => ucp_conn_request_attr_t_result;
  readonly ucp_request_query: (request: ucp_request, attr?: ucp_request_attr_t) => ucp_request_attr_t_result;
  readonly ucp_ep_create: (worker: ucp_worker_h, params?: ucp_ep_params_t) => ucp_ep_h;
  readonly ucp_ep_close_nbx: (ep: ucp_ep_h, param?: ucp_request_param_t) => ucp_request | null;
  readonly ucp_listener_reject: (listener: ucp_listener_h, conn_request: ucp_conn_request_h) => ucs_status_t;
  readonly ucp_ep_print_info: (ep: ucp_ep_h) => string;
  readonly ucp_ep_flush_nbx: (ep: ucp_ep_h, param?: ucp_request_param_t) => ucp_request | null;
  readonly ucp_ep_evaluate_perf: (
    ep: ucp_ep_h,
    param?: ucp_ep_evaluate_perf_param_t,
    attr?: ucp_ep_evaluate_perf_attr_t,
  ) => ucp_ep_evaluate_perf_attr_t_result;
  readonly ucp_mem_map: (context: ucp_context_h, params?: ucp_mem_map_params_t) => ucp_mem_h;
  readonly ucp_mem_unmap: (context: ucp_context_h, memh: ucp_mem_h) => ucs_status_t;
  readonly ucp_mem_query: (memh: ucp_mem_h, attr?: ucp_mem_attr_t) => ucp_mem_attr_t_result;
  readonly ucp_mem_print_info: (mem_spec: string, context: ucp_context_h) => string;
  readonly ucp_mem_advise: (context: ucp_context_h, memh: ucp_mem_h, params?: ucp_mem_advise_params_t) => ucs_status_t;
  readonly ucp_memh_pack: (
    memh: ucp_mem_h,
    params?: ucp_memh_pack_params_t,
  ) => { buffer_p: ucp_memh_buffer; buffer_size_p: bigint };
  readonly ucp_memh_buffer_release: (buffer: ucp_memh_buffer, params?: ucp_memh_buffer_release_params_t) => void;
  readonly ucp_ep_rkey_unpack: (ep: ucp_ep_h, rkey_buffer: ArrayBufferView) => ucp_rkey_h;
  readonly ucp_rkey_ptr: (rkey: ucp_rkey_h, raddr: number | bigint) => bigint;
  readonly ucp_rkey_destroy: (rkey: ucp_rkey_h) => void;
  readonly ucp_worker_set_am_recv_handler: (worker: ucp_worker_h, param?: ucp_am_handler_param_t) => ucs_status_t;
  readonly ucp_am_send_nbx: (
    ep: ucp_ep_h,
    id: number,
    header: ArrayBufferView | null,
    header_length: number | bigint,
    buffer: ArrayBufferView,
    count: number | bigint,
    param?: ucp_request_param_t,
  ) => ucp_request | null;
  readonly ucp_am_recv_data_nbx: (
    worker: ucp_worker_h,
    data_desc: ucp_am_data,
    buffer: ArrayBufferView,
    count: number | bigint,
    param?: ucp_request_param_t,
  ) => ucp_request | null;
  readonly ucp_am_data_release: (worker: ucp_worker_h, data: ucp_am_data) => void;
  readonly ucp_stream_send_nbx: (
    ep: ucp_ep_h,
    buffer: ArrayBufferView,
    count: number | bigint,
    param?: ucp_request_param_t,
  ) => ucp_request | null;
  readonly ucp_tag_send_nbx: (
    ep: ucp_ep_h,
    buffer: ArrayBufferView,
    count: number | bigint,
    tag: number | bigint,
    param?: ucp_request_param_t,
  ) => ucp_request | null;
  readonly ucp_tag_send_sync_nbx: (
    ep: ucp_ep_h,
    buffer: ArrayBufferView,
    count: number | bigint,
    tag: number | bigint,
    param?: ucp_request_param_t,
  ) => ucp_request | null;
  readonly ucp_stream_recv_nbx: (
    ep: ucp_ep_h,
    buffer: ArrayBufferView,
    count: number | bigint,
    param?: ucp_request_param_t,
  ) => { length: bigint; result: ucp_request | null };
  readonly ucp_stream_recv_data_nb: (ep: ucp_ep_h) => { length: bigint; result: ucp_stream_data | null };
  readonly ucp_tag_recv_nbx: (
    worker: ucp_worker_h,
    buffer: ArrayBufferView,
    count: number | bigint,
    tag: number | bigint,
    tag_mask: number | bigint,
    param?: ucp_request_param_t,
  ) => ucp_request | null;
  readonly ucp_tag_probe_nb: (
    worker: ucp_worker_h,
    tag: number | bigint,
    tag_mask: number | bigint,
    remove: number,
  ) => { info: ucp_tag_recv_info_result; result: ucp_tag_message_h | null };
  readonly ucp_tag_msg_recv_nbx: (
    worker: ucp_worker_h,
    buffer: ArrayBufferView,
    count: number | bigint,
    message: ucp_tag_message_h,
    param?: ucp_request_param_t,
  ) => ucp_request | null;
  readonly ucp_put_nbx: (
    ep: ucp_ep_h,
    buffer: ArrayBufferView,
    count: number | bigint,
    remote_addr: number | bigint,
    rkey: ucp_rkey_h,
    param?: ucp_request_param_t,
  ) => ucp_request | null;
  readonly ucp_get_nbx: (
    ep: ucp_ep_h,
    buffer: ArrayBufferView,
    count: number | bigint,
    remote_addr: number | bigint,
    rkey: ucp_rkey_h,
    param?: ucp_request_param_t,
  ) => ucp_request | null;
  readonly ucp_atomic_op_nbx: (
    ep: ucp_ep_h,
    opcode: ucp_atomic_op_t,
    buffer: ArrayBufferView,
    count: number | bigint,
    remote_addr: number | bigint,
    rkey: ucp_rkey_h,
    param?: ucp_request_param_t,
  ) => ucp_request | null;
  readonly ucp_request_check_status: (request: ucp_request) => ucs_status_t;
  readonly ucp_tag_recv_request_test: (request: ucp_request) => {
    info: ucp_tag_recv_info_result;
    result: ucs_status_t;
  };
  readonly ucp_stream_recv_request_test: (request: ucp_request) => { length_p: bigint; result: ucs_status_t };
  readonly ucp_request_cancel: (worker: ucp_worker_h, request: ucp_request) => void;
  readonly ucp_stream_data_release: (ep: ucp_ep_h, data: ucp_stream_data) => void;
  readonly ucp_request_free: (request: ucp_request) => void;
  readonly ucp_dt_query: (datatype: number | bigint, attr?: ucp_datatype_attr_t) => ucp_datatype_attr_t_result;
  readonly ucp_worker_fence: (worker: ucp_worker_h) => ucs_status_t;
  readonly ucp_worker_flush_nbx: (worker: ucp_worker_h, param?: ucp_request_param_t) => ucp_request | null;
  readonly ucp_ep_query: (ep: ucp_ep_h, attr?: ucp_ep_attr_t) => ucp_ep_attr_t_result;
}
