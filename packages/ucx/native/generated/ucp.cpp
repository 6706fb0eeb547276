// Generated from ucp/api/ucp.h by `npm run codegen`. Do not edit.
#include "runtime.hpp"

namespace tutti {
namespace {

void on_ucp_listener_accept_callback_t(void* ep, void* arg) {
  post(arg, {word(ep)});
}

void on_ucp_listener_conn_callback_t(void* conn_request, void* arg) {
  post(arg, {word(conn_request)});
}

void on_ucp_err_handler_cb_t(void* arg, void* ep, int8_t status) {
  post(arg, {word(ep), word(status)});
}

void on_ucp_send_nbx_callback_t(void* request, int8_t status, void* user_data) {
  post(user_data, {word(request), word(status)});
}

void on_ucp_tag_recv_nbx_callback_t(void* request, int8_t status, void* tag_info, void* user_data) {
  post(user_data, {word(request), word(status), copy(tag_info, tag_info == nullptr ? 0 : 16)});
}

void on_ucp_stream_recv_nbx_callback_t(void* request, int8_t status, uint64_t length, void* user_data) {
  post(user_data, {word(request), word(status), word(length)});
}

void on_ucp_am_recv_data_nbx_callback_t(void* request, int8_t status, uint64_t length, void* user_data) {
  post(user_data, {word(request), word(status), word(length)});
}

int8_t on_ucp_am_recv_callback_t(void* arg, void* header, uint64_t header_length, void* data, uint64_t length, void* param) {
  const bool kept = (field<uint32_t>(param, 0) & 131072) != 0;
  post(arg, {copy(header, header_length), word(header_length), kept ? word(data) : copy(data, length), word(length), copy(param, param == nullptr ? 0 : 16)});
  return kept ? 1 : 0;
}

const Glue glue{
    {
        {"ucs_status_string", Invoker<void*(int8_t)>::call},
        {"ucp_rkey_pack", Invoker<int8_t(void*, void*, void*, void*)>::call},
        {"ucp_rkey_buffer_release", Invoker<void(void*)>::call},
        {"ucp_lib_query", Invoker<int8_t(void*)>::call},
        {"ucp_config_read", Invoker<int8_t(void*, void*, void*)>::call},
        {"ucp_config_release", Invoker<void(void*)>::call},
        {"ucp_config_modify", Invoker<int8_t(void*, void*, void*)>::call},
        {"ucp_config_print", Invoker<void(void*, void*, void*, uint32_t)>::call},
        {"ucp_get_version", Invoker<void(void*, void*, void*)>::call},
        {"ucp_get_version_string", Invoker<void*()>::call},
        {"ucp_init_version", Invoker<int8_t(uint32_t, uint32_t, void*, void*, void*)>::call},
        {"ucp_cleanup", Invoker<void(void*)>::call},
        {"ucp_context_query", Invoker<int8_t(void*, void*)>::call},
        {"ucp_rkey_compare", Invoker<int8_t(void*, void*, void*, void*, void*)>::call},
        {"ucp_context_print_info", Invoker<void(void*, void*)>::call},
        {"ucp_worker_create", Invoker<int8_t(void*, void*, void*)>::call},
        {"ucp_worker_destroy", Invoker<void(void*)>::call},
        {"ucp_worker_query", Invoker<int8_t(void*, void*)>::call},
        {"ucp_worker_print_info", Invoker<void(void*, void*)>::call},
        {"ucp_worker_release_address", Invoker<void(void*, void*)>::call},
        {"ucp_worker_address_query", Invoker<int8_t(void*, void*)>::call},
        {"ucp_worker_progress", Invoker<uint32_t(void*)>::call},
        {"ucp_stream_worker_poll", Invoker<int64_t(void*, void*, uint64_t, uint32_t)>::call},
        {"ucp_worker_get_efd", Invoker<int8_t(void*, void*)>::call},
        {"ucp_worker_wait", Invoker<int8_t(void*)>::call},
        {"ucp_worker_wait_mem", Invoker<void(void*, void*)>::call},
        {"ucp_worker_arm", Invoker<int8_t(void*)>::call},
        {"ucp_worker_signal", Invoker<int8_t(void*)>::call},
        {"ucp_listener_create", Invoker<int8_t(void*, void*, void*)>::call},
        {"ucp_listener_destroy", Invoker<void(void*)>::call},
        {"ucp_listener_query", Invoker<int8_t(void*, void*)>::call},
        {"ucp_conn_request_query", Invoker<int8_t(void*, void*)>::call},
        {"ucp_request_query", Invoker<int8_t(void*, void*)>::call},
        {"ucp_ep_create", Invoker<int8_t(void*, void*, void*)>::call},
        {"ucp_ep_close_nbx", Invoker<void*(void*, void*)>::call},
        {"ucp_listener_reject", Invoker<int8_t(void*, void*)>::call},
        {"ucp_ep_print_info", Invoker<void(void*, void*)>::call},
        {"ucp_ep_flush_nbx", Invoker<void*(void*, void*)>::call},
        {"ucp_ep_evaluate_perf", Invoker<int8_t(void*, void*, void*)>::call},
        {"ucp_mem_map", Invoker<int8_t(void*, void*, void*)>::call},
        {"ucp_mem_unmap", Invoker<int8_t(void*, void*)>::call},
        {"ucp_mem_query", Invoker<int8_t(void*, void*)>::call},
        {"ucp_mem_print_info", Invoker<void(void*, void*, void*)>::call},
        {"ucp_mem_advise", Invoker<int8_t(void*, void*, void*)>::call},
        {"ucp_memh_pack", Invoker<int8_t(void*, void*, void*, void*)>::call},
        {"ucp_memh_buffer_release", Invoker<void(void*, void*)>::call},
        {"ucp_ep_rkey_unpack", Invoker<int8_t(void*, void*, void*)>::call},
        {"ucp_rkey_ptr", Invoker<int8_t(void*, uint64_t, void*)>::call},
        {"ucp_rkey_destroy", Invoker<void(void*)>::call},
        {"ucp_worker_set_am_recv_handler", Invoker<int8_t(void*, void*)>::call},
        {"ucp_am_send_nbx", Invoker<void*(void*, uint32_t, void*, uint64_t, void*, uint64_t, void*)>::call},
        {"ucp_am_recv_data_nbx", Invoker<void*(void*, void*, void*, uint64_t, void*)>::call},
        {"ucp_am_data_release", Invoker<void(void*, void*)>::call},
        {"ucp_stream_send_nbx", Invoker<void*(void*, void*, uint64_t, void*)>::call},
        {"ucp_tag_send_nbx", Invoker<void*(void*, void*, uint64_t, uint64_t, void*)>::call},
        {"ucp_tag_send_sync_nbx", Invoker<void*(void*, void*, uint64_t, uint64_t, void*)>::call},
        {"ucp_stream_recv_nbx", Invoker<void*(void*, void*, uint64_t, void*, void*)>::call},
        {"ucp_stream_recv_data_nb", Invoker<void*(void*, void*)>::call},
        {"ucp_tag_recv_nbx", Invoker<void*(void*, void*, uint64_t, uint64_t, uint64_t, void*)>::call},
        {"ucp_tag_probe_nb", Invoker<void*(void*, uint64_t, uint64_t, int32_t, void*)>::call},
        {"ucp_tag_msg_recv_nbx", Invoker<void*(void*, void*, uint64_t, void*, void*)>::call},
        {"ucp_put_nbx", Invoker<void*(void*, void*, uint64_t, uint64_t, void*, void*)>::call},
        {"ucp_get_nbx", Invoker<void*(void*, void*, uint64_t, uint64_t, void*, void*)>::call},
        {"ucp_atomic_op_nbx", Invoker<void*(void*, uint32_t, void*, uint64_t, uint64_t, void*, void*)>::call},
        {"ucp_request_check_status", Invoker<int8_t(void*)>::call},
        {"ucp_tag_recv_request_test", Invoker<int8_t(void*, void*)>::call},
        {"ucp_stream_recv_request_test", Invoker<int8_t(void*, void*)>::call},
        {"ucp_request_cancel", Invoker<void(void*, void*)>::call},
        {"ucp_stream_data_release", Invoker<void(void*, void*)>::call},
        {"ucp_request_free", Invoker<void(void*)>::call},
        {"ucp_dt_query", Invoker<int8_t(uint64_t, void*)>::call},
        {"ucp_worker_fence", Invoker<int8_t(void*)>::call},
        {"ucp_worker_flush_nbx", Invoker<void*(void*, void*)>::call},
        {"ucp_ep_query", Invoker<int8_t(void*, void*)>::call},
    },
    {
        {"ucp_listener_accept_callback_t", reinterpret_cast<void*>(on_ucp_listener_accept_callback_t)},
        {"ucp_listener_conn_callback_t", reinterpret_cast<void*>(on_ucp_listener_conn_callback_t)},
        {"ucp_err_handler_cb_t", reinterpret_cast<void*>(on_ucp_err_handler_cb_t)},
        {"ucp_send_nbx_callback_t", reinterpret_cast<void*>(on_ucp_send_nbx_callback_t)},
        {"ucp_tag_recv_nbx_callback_t", reinterpret_cast<void*>(on_ucp_tag_recv_nbx_callback_t)},
        {"ucp_stream_recv_nbx_callback_t", reinterpret_cast<void*>(on_ucp_stream_recv_nbx_callback_t)},
        {"ucp_am_recv_data_nbx_callback_t", reinterpret_cast<void*>(on_ucp_am_recv_data_nbx_callback_t)},
        {"ucp_am_recv_callback_t", reinterpret_cast<void*>(on_ucp_am_recv_callback_t)},
    },
};

}  // namespace
}  // namespace tutti
